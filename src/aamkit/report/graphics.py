"""Augmented reality: graphics that stick to a tracked object and pass behind whatever hides it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from aamkit.core.errors import ImageError, OptionError
from aamkit.core.fit import Fit
from aamkit.core.types import Array, ImageSource, PathName
from aamkit.model import Model
from aamkit.report.glasses import make_glasses
from aamkit.report.solid import Solid, axes
from aamkit.report.sticker import Sticker
from aamkit.shape.mesh import Mesh, read_obj
from aamkit.shape.structure import Structure
from aamkit.tracking.state import State

# A mesh that reaches farther than this many object sizes was made in another unit, and would fill every frame.
FARTHEST_VERTEX = 20


@dataclass(frozen=True)
class Graphics:
    """What to draw on an object, from the bottom up. Safe to share between threads.

    Example:
        >>> graphics = aamkit.Graphics.load(model, sticker=aamkit.draw_template(model.appearance))
        >>> frame = np.zeros((256, 256, 3), np.uint8)
        >>> bool(graphics.draw(frame, model.fit(labels[0].image)).any())
        True
    """

    parts: tuple[Sticker | Solid, ...]

    @classmethod
    def load(cls, model: Model, sticker: ImageSource | None = None, thing: PathName | Mesh | None = None) -> Self:
        """Prepare graphics for a model's objects.

        Args:
            model: What is fitted or tracked.
            sticker: An RGBA picture, painted over the model's template.
            thing: An OBJ file or a mesh in the frame of the model's 3D shape, or the word "axes" or "glasses".
        """
        parts: list[Sticker | Solid] = [] if sticker is None else [Sticker(model.shape.mean, sticker)]
        if thing is not None:
            if model.structure is None:
                raise OptionError("a 3D object needs a model with a 3D shape: train with --shape3d (shape3d=True)")
            parts.append(Solid(model.structure, _mesh_of(thing, model.structure, model.names)))
        return cls(tuple(parts))

    def draw(self, frame: Array, fit: Fit) -> Array:
        """Draw on an (H, W, 3) uint8 RGB frame in place, and return it. Nothing is drawn unless the object is found.

        A tracker's state also crops the graphics, with a soft edge, where its mask says that something is in front.
        """
        if frame.shape[2:] != (3,) or frame.dtype != np.uint8 or not frame.flags.writeable:
            raise ImageError("graphics are drawn in place: give a writable (height, width, 3) array of uint8")
        if isinstance(fit, State) and fit.frame_shape != frame.shape[:2]:
            raise ImageError(f"a frame of {frame.shape[:2]} pixels is not the tracked one, of {fit.frame_shape}")
        for part in self.parts if fit.found else ():
            if layer := part.render(fit, frame.shape):
                layer.lay_over(frame, fit.mask if isinstance(fit, State) and fit.make_mask else None)
        return frame


def _mesh_of(thing: PathName | Mesh, structure: Structure, names: tuple[str, ...]) -> Mesh:
    if isinstance(thing, Mesh):
        mesh = thing
    elif str(thing) == "axes":
        mesh = axes(structure)
    elif str(thing) == "glasses":
        mesh = make_glasses(structure, names)
    else:
        mesh = read_obj(thing)
    if (reach := np.abs(mesh.vertices).max()) > FARTHEST_VERTEX:
        raise OptionError(
            f"{'the mesh' if thing is mesh else thing} reaches {reach:.3g} times the object's size from it: "
            "scale it to the model's 3D shape, which is 1 across"
        )
    return mesh
