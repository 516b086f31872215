"""The face model's 70 landmarks, and where they are among the 478 points of MediaPipe's mesh.

Right and left are the person's own, so the right eye is on the left of an unmirrored picture.
"""

from itertools import pairwise

from aamkit.core.measures import Measure

_BROW = ("brow_outer", "brow_mid_outer", "brow_middle", "brow_mid_inner", "brow_inner")
_JAW = tuple(f"jaw_{i}" for i in range(8))


def _across(side_names, middle=()):
    """Names from the picture's left to its right: the right side's, the middle, and the left side's in reverse."""
    return [*(f"right_{name}" for name in side_names), *middle, *(f"left_{name}" for name in reversed(side_names))]


def _eye(side, first, second):
    parts = f"eye_{first}", f"upper_lid_{first}", f"upper_lid_{second}"
    return [f"{side}_{part}" for part in (*parts, f"eye_{second}", f"lower_lid_{second}", f"lower_lid_{first}")]


# Each outline's names and mesh points, in the order of Multi-PIE, and whether it is closed.
OUTLINES = {
    "jaw": (_across(_JAW, ["chin"]), "127 234 93 132 58 172 150 176 152 400 379 397 288 361 323 454 356", False),
    "right_brow": (_across(_BROW)[:5], "70 63 105 66 107", False),
    "left_brow": (_across(_BROW)[5:], "336 296 334 293 300", False),
    "nose_ridge": (["nose_bridge", "nose_ridge_upper", "nose_ridge_lower", "nose_tip"], "168 197 5 1", False),
    "nose_base": (_across(["nose_wing", "nostril"], ["nose_base"]), "98 97 2 326 327", False),
    "right_eye": (_eye("right", "outer", "inner"), "33 160 158 133 153 144", True),
    "left_eye": (_eye("left", "inner", "outer"), "362 385 387 263 373 380", True),
    "outer_lips": (
        _across(["mouth_corner", "upper_lip_side", "upper_lip_peak"], ["upper_lip_top"])
        + _across(["lower_lip_side", "lower_lip_near_middle"], ["lower_lip_bottom"])[::-1],
        "61 39 37 0 267 269 291 405 314 17 84 181",
        True,
    ),
    "inner_lips": (
        _across(["inner_mouth_corner", "inner_upper_lip"], ["inner_upper_lip"])
        + _across(["inner_lower_lip"], ["inner_lower_lip"])[::-1],
        "78 82 13 312 308 317 14 87",
        True,
    ),
}
IRISES = {"right_iris": 468, "left_iris": 473}

NAMES = (*(name for names, _, _ in OUTLINES.values() for name in names), *IRISES)
IN_MESH = [*(int(i) for _, points, _ in OUTLINES.values() for i in points.split()), *IRISES.values()]
_OTHER_SIDE = {"right": "left", "left": "right"}
PARTNERS = [NAMES.index("_".join(_OTHER_SIDE.get(word, word) for word in name.split("_"))) for name in NAMES]
EDGES = tuple(
    (NAMES.index(a), NAMES.index(b))
    for names, _, closed in OUTLINES.values()
    for a, b in pairwise(names + names[:closed])
)
# An eye's opening is the eye aspect ratio of Soukupova and Cech. The mouth's is over the outer eye distance, since
# the mouth's own width changes with speech.
MEASURES = tuple(
    Measure.parse(text, NAMES)
    for text in (
        *(
            f"{s}_eye_opening=ratio:{s}_upper_lid_outer,{s}_lower_lid_outer,{s}_upper_lid_inner,{s}_lower_lid_inner,"
            f"{s}_eye_outer,{s}_eye_inner"
            for s in ("right", "left")
        ),
        "mouth_opening=ratio:inner_upper_lip,inner_lower_lip,right_eye_outer,left_eye_outer",
    )
)

# Parts of the mesh that the edits move. Lids and lips run from the picture's left to its right.
SKIN = 468  # The points before this one lie on the skin. Then come each iris's centre and four points on its rim.
EYE_CORNERS, EARS, CHEEKS = [33, 263], [234, 454], [50, 280, 101, 330, 151, 5]
UPPER_LIDS = [33, 246, 161, 160, 159, 158, 157, 173, 133], [362, 398, 384, 385, 386, 387, 388, 466, 263]
LOWER_LIDS = [33, 7, 163, 144, 145, 153, 154, 155, 133], [362, 382, 381, 380, 374, 373, 390, 249, 263]
UPPER_LIP = [78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308]
LOWER_LIP = [78, 95, 88, 178, 87, 14, 317, 402, 318, 324, 308]
OUTER_LIPS = [61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291, 375, 321, 405, 314, 17, 84, 181, 91, 146]
OVAL = [10, 338, 297, 332, 284, 251, 389, 356, 454, 323, 361, 288, 397, 365, 379, 378, 400, 377]
OVAL += [152, 148, 176, 149, 150, 136, 172, 58, 132, 93, 234, 127, 162, 21, 54, 103, 67, 109]
