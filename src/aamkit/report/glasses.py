"""A pair of glasses, made to measure for a 3D model of a face."""

from collections.abc import Sequence

import numpy as np

from aamkit.core.errors import OptionError
from aamkit.core.labels import listed
from aamkit.shape.mesh import Mesh, joined, tube
from aamkit.shape.structure import Structure

SIDES, PARTS = ("left", "right"), ("eye_inner", "eye_outer", "jaw_0")
NEEDED = ("nose_bridge", *(f"{side}_{part}" for side in SIDES for part in PARTS))
COLOUR, WIRE = (235, 60, 70), 0.014  # of the frame; the wire's radius is a share of the face's size


def make_glasses(structure: Structure, names: Sequence[str]) -> Mesh:
    """Round glasses that rest just before the eyes, with an arm to each ear, on landmarks with these names."""
    if absent := [name for name in NEEDED if name not in names]:
        raise OptionError(f"glasses rest on landmarks that this model lacks ({listed(absent)}): use the model face")
    at = dict(zip(names, structure.mean, strict=True))
    sides = sorted(SIDES, key=lambda side: at[f"{side}_eye_outer"][0])
    eyes = [(at[f"{side}_eye_inner"] + at[f"{side}_eye_outer"]) / 2 for side in sides]
    right = (eyes[1] - eyes[0]) / np.linalg.norm(eyes[1] - eyes[0])
    away = np.cross(right, (0, 1, 0))
    down, radius = np.cross(away, right), 0.39 * np.linalg.norm(eyes[1] - eyes[0])
    centres = [eye + away * (away @ (at["nose_bridge"] - eye) - 0.015) for eye in eyes]
    angles = np.linspace(0, 2 * np.pi, 25)[:, None]
    ring = radius * (np.cos(angles) * right + 0.85 * np.sin(angles) * down)
    bridge = np.linspace(centres[0] + radius * right, centres[1] - radius * right, 4)
    paths = [bridge - 0.012 * np.c_[[1, 2, 2, 1]] * down, *(centre + ring for centre in centres)]
    for side, outward, centre in zip(sides, (-right, right), centres, strict=True):
        hinge, ear = centre + radius * outward, at[f"{side}_jaw_0"] + 0.03 * outward + 0.12 * away - 0.04 * down
        bend = hinge + 0.6 * outward * (outward @ (ear - hinge)) + 0.05 * away
        paths.append(np.vstack([hinge, np.linspace(bend, ear, 7)]))
    return joined([tube(path, WIRE, COLOUR) for path in paths])
