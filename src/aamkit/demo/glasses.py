"""A pair of glasses, made to measure for a 3D model of the drawn head."""

import numpy as np

from aamkit.demo.head import NAMES, SIDES
from aamkit.shape.mesh import Mesh, joined, tube
from aamkit.shape.structure import Structure

FRAME, WIRE = (235, 60, 70), 0.014


def make_glasses(structure: Structure) -> Mesh:
    """Round glasses that rest just before the eyes, with an arm to each ear."""
    at = dict(zip(NAMES, structure.mean, strict=True))
    eyes = [(at[f"{side}_eye_inner"] + at[f"{side}_eye_outer"]) / 2 for side in SIDES]
    right = (eyes[1] - eyes[0]) / np.linalg.norm(eyes[1] - eyes[0])
    away = np.cross(right, (0, 1, 0))
    down, radius = np.cross(away, right), 0.39 * np.linalg.norm(eyes[1] - eyes[0])
    centres = [eye + away * (away @ (at["nose_bridge"] - eye) - 0.015) for eye in eyes]
    angles = np.linspace(0, 2 * np.pi, 21)[:, None]
    ring = radius * (np.cos(angles) * right + 0.85 * np.sin(angles) * down)
    bridge = (
        np.linspace(centres[0] + radius * right, centres[1] - radius * right, 4) - 0.012 * np.c_[[1, 2, 2, 1]] * down
    )
    paths = [bridge, *(centre + ring for centre in centres)]
    for side, outward, centre in zip(SIDES, (-right, right), centres, strict=True):
        hinge, ear = centre + radius * outward, at[f"{side}_jaw_0"] + 0.03 * outward + 0.16 * away - 0.06 * down
        bend = hinge + 0.6 * outward * (outward @ (ear - hinge)) + 0.05 * away
        paths.append(np.vstack([hinge, np.linspace(bend, ear, 7)]))
    return joined([tube(path, WIRE, FRAME) for path in paths])
