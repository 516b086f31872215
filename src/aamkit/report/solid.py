"""A flat-shaded mesh, placed by the 3D pose."""

import cv2
import numpy as np

from aamkit.core.fit import Fit
from aamkit.core.types import Array
from aamkit.report.brush import facets, fill
from aamkit.report.layer import Layer
from aamkit.shape.mesh import FILE_AXES, Mesh, joined, tube
from aamkit.shape.structure import Structure

TO_LAMP, AMBIENT = np.array([-0.35, -0.5, -0.79]), 0.5
DEPTH_CELLS = 48  # across the object, in the map that says what lies behind it
# What lies less than this share of the object's size behind its surface may well rest on it, and is drawn.
DEPTH_SLACK = 0.12
AXIS_COLOURS = ((240, 70, 70), (70, 210, 90), (70, 130, 255))


def axes(structure: Structure) -> Mesh:
    """Arrows from the object's nearest point: red to the right, green up and blue towards the camera."""
    origin = structure.mean[structure.mean[:, 2].argmin()]
    lengths, radii = np.array([0, 0.12, 0.25, 0.38, 0.381, 0.5])[:, None], (0.01, 0.01, 0.01, 0.01, 0.035, 0)
    arrows = zip(np.diag(FILE_AXES), AXIS_COLOURS, strict=True)
    return joined([tube(origin + lengths * direction, radii, colour, 8) for direction, colour in arrows])


class Solid:
    """A mesh in the frame of a model's 3D shape. The object's own surface hides the parts that are behind it."""

    def __init__(self, structure: Structure, mesh: Mesh) -> None:
        self._mesh, self._surface = mesh, structure.triangles
        a, b, c = mesh.vertices[mesh.triangles].swapaxes(0, 1)
        normals = np.cross(b - a, c - a)
        self._normals = normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(min=1e-30)
        self._centres, self._colours = (a + b + c) / 3, mesh.colours[mesh.triangles].mean(axis=1)

    def render(self, fit: Fit, frame_shape: tuple[int, ...]) -> Layer | None:
        """The mesh on a fitted object, or None if none of it is in the frame."""
        if fit.pose is None or fit.points3d is None:
            return None
        rows, shift = fit.pose.camera[:, :3], fit.pose.camera[:, 3]
        corners = self._mesh.vertices @ rows.T + shift
        layer = Layer.covering(corners, frame_shape)
        if layer is None:
            return None
        scale = np.linalg.norm(rows[0])
        camera = np.vstack([rows, np.cross(*rows) / (-scale if fit.mirrored else scale)])
        centres, normals = self._centres @ camera.T + np.append(shift, 0), self._normals @ camera.T / scale
        light = AMBIENT + (1.1 - AMBIENT) * np.maximum(-np.sign(normals[:, 2]) * (normals @ TO_LAMP), 0)
        colours = np.column_stack([self._colours * light[:, None], np.full(len(light), 255)])
        outlines, order = (corners - layer.corner)[self._mesh.triangles], np.argsort(-centres[:, 2])
        behind = (centres[:, 2] > self._depth_at(fit.points3d, centres[:, :2]) + DEPTH_SLACK * scale)[order]
        if behind.any():
            facets(layer.pixels, outlines[order[behind]], colours[order[behind]])
            fill(layer.pixels, cv2.convexHull((fit.points - layer.corner).astype(np.float32)), (0, 0, 0, 0))
        facets(layer.pixels, outlines[order[~behind]], colours[order[~behind]])
        return layer

    def _depth_at(self, points3d: Array, places: Array) -> Array:
        """The depth of the object's surface at (n, 2) places in the frame; beside the object, that of its rim."""
        low, cell = points3d[:, :2].min(axis=0), np.ptp(points3d[:, :2], axis=0).max() / (DEPTH_CELLS - 1)
        triangles = points3d[self._surface]
        triangles = triangles[np.argsort(-triangles[..., 2].mean(axis=1))]
        depth = np.full((DEPTH_CELLS, DEPTH_CELLS), np.inf, np.float32)
        facets(depth, (triangles[..., :2] - low) / cell, triangles[..., 2:].mean(axis=1), smooth=False)
        depth = np.where(np.isinf(depth), cv2.erode(depth, np.ones((7, 7), np.uint8)), depth)
        x, y = np.rint((places - low) / cell).clip(0, DEPTH_CELLS - 1).astype(int).T
        return np.asarray(depth[y, x])
