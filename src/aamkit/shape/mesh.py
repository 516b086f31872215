"""Triangle meshes, and Wavefront OBJ files of them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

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
    """(V, 3) vertices with y down and z away, (T, 3) indices into them, and (T, 3) RGB colours from 0 to 255."""

    vertices: Array
    triangles: Array
    colours: Array


def write_obj(path: PathName, vertices: Array, triangles: Array) -> None:
    """Write a mesh atomically."""
    lines = [f"v {x:.6f} {y:.6f} {z:.6f}" for x, y, z in vertices * FILE_AXES]
    lines += [f"f {a} {b} {c}" for a, b, c in triangles + 1]
    with atomic(path) as temporary:
        temporary.write_text("\n".join(lines) + "\n", encoding="ascii")


def read_obj(path: PathName) -> Mesh:
    """The faces of an OBJ file, with the colours of its vertices if it gives them. Materials are not read."""
    mend = "simplify the mesh"
    try:
        if not Path(path).is_file():
            raise OptionError(f"{path} is not a file: give an OBJ file, or one of the words axes and glasses")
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
    colours = table[faces, 3:].mean(axis=1) * (255 if table[:, 3:].max() <= 1 else 1)
    return Mesh(table[:, :3] * FILE_AXES, faces, colours.clip(0, 255))
