"""Triangle meshes, and Wavefront OBJ files of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from aamkit.core.errors import OptionError
from aamkit.core.limits import check_limit
from aamkit.core.types import Array, PathName
from aamkit.io.output import atomic

# Modelling programs have y up and z towards the viewer: half a turn about x from the image's frame.
FILE_AXES = np.array([1.0, -1.0, -1.0])
MAX_MESH_BYTES = 20_000_000
MAX_TRIANGLES = 50_000  # Each is one call of OpenCV on every frame.
PLAIN = (90.0, 170.0, 255.0)  # the colour of a mesh that states none


class Mesh(NamedTuple):
    """(V, 3) vertices with y down and z away, (T, 3) indices into them, and (V, 3) RGB colours from 0 to 255."""

    vertices: Array
    triangles: Array
    colours: Array


def tube(path: ArrayLike, radius: ArrayLike, colour: ArrayLike, sides: int = 4) -> Mesh:
    """A tube round an (n, 3) path that lies in a plane, with one radius or one for each of its points."""
    centres = np.asarray(path, float)
    along = np.gradient(centres, axis=0)
    normal = np.linalg.svd(along)[2][2]
    across = np.cross(along, normal) / np.linalg.norm(along, axis=1, keepdims=True)
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)[:, None] + np.pi / sides
    rings = np.cos(angles) * normal + np.sin(angles) * across[:, None]
    vertices = (centres[:, None] + np.reshape(radius, (-1, 1, 1)) * rings).reshape(-1, 3)
    index = np.arange(len(vertices)).reshape(-1, sides)
    a, b = index[:-1].ravel(), np.roll(index, -1, axis=1)[:-1].ravel()
    triangles = np.vstack([np.column_stack([a, a + sides, b]), np.column_stack([b, a + sides, b + sides])])
    return Mesh(vertices, triangles, np.full(vertices.shape, colour, float))


def joined(meshes: Sequence[Mesh]) -> Mesh:
    """Several meshes as one."""
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
    moved = [mesh._replace(triangles=mesh.triangles + start) for mesh, start in zip(meshes, starts, strict=True)]
    return Mesh(*map(np.vstack, zip(*moved, strict=True)))


def write_obj(path: PathName, mesh: Mesh) -> None:
    """Write a mesh atomically, with each vertex's colour after its position."""
    rows = np.hstack([mesh.vertices * FILE_AXES, mesh.colours / 255])
    lines = ["v " + " ".join(f"{value:.6f}" for value in row) for row in rows]
    lines += [f"f {a} {b} {c}" for a, b, c in mesh.triangles + 1]
    with atomic(path) as temporary:
        temporary.write_text("\n".join(lines) + "\n", encoding="ascii")


def read_obj(path: PathName) -> Mesh:
    """The faces of an OBJ file, with the colours of its vertices if it gives them. Materials are not read."""
    mend = "simplify the mesh"
    try:
        if not Path(path).is_file():
            raise OptionError(f"{path} is not a file: give an OBJ file, or the word axes or glasses")
        check_limit(Path(path).stat().st_size, MAX_MESH_BYTES, f"{path}: the size in bytes", mend)
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise OptionError(f"{path} cannot be read ({error.strerror}): check the path") from error
    vertices: list[list[float]] = []
    triangles: list[tuple[int, int, int]] = []
    for number, line in enumerate(text.replace("\\\n", " ").split("\n"), 1):
        kind, *fields = line.partition("#")[0].split() or [""]
        try:
            if kind == "v":
                x, y, z, *rest = map(float, fields)
                vertices.append([x, y, z, *(rest[:3] if len(rest) >= 3 else [part / 255 for part in PLAIN])])
            elif kind == "f":
                indices = [int(field.partition("/")[0]) for field in fields]
                if not all(0 < abs(index) <= len(vertices) for index in indices):
                    raise ValueError("it names a vertex that has not been given")
                corners = [index - 1 if index > 0 else index + len(vertices) for index in indices]
                triangles += [(corners[0], corners[i - 1], corners[i]) for i in range(2, len(corners))]
        except ValueError as error:
            raise OptionError(f"{path}, line {number} cannot be read ({error}): export the mesh again") from error
        check_limit(len(triangles), MAX_TRIANGLES, f"{path}: the number of triangles", mend)
    table, faces = np.array(vertices), np.array(triangles)
    if not triangles or not np.isfinite(table).all():
        raise OptionError(f"{path} holds no faces with finite vertices: export the mesh as Wavefront OBJ")
    colours = table[:, 3:] * (255 if table[:, 3:].max() <= 1 else 1)
    return Mesh(table[:, :3] * FILE_AXES, faces, colours.clip(0, 255))
