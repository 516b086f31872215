"""A picture for each image of a batch, such as an overlay or a mask."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aamkit.core.errors import OptionError, OutputError
from aamkit.core.fit import Fit
from aamkit.core.types import Array, PathName
from aamkit.io.images import write_image
from aamkit.io.output import check_output
from aamkit.model import Model
from aamkit.shape.outlines import closed_outlines, rasterise
from aamkit.workflows.sources import Batch, Job


class Pictures(NamedTuple):
    """A folder that gets `draw(image, fits)` for each image, under the image's name with another `suffix`.

    An `overlay` is marked as one in its file, so that it is never taken for the image that it shows.
    """

    folder: Path
    draw: Callable[[Array, list[Fit]], Array]
    suffix: str = ".png"
    overlay: bool = False

    def path(self, job: Job) -> Path:
        return self.folder / (job.stem + self.suffix)

    def write(self, job: Job, image: Array, fits: list[Fit]) -> None:
        write_image(self.path(job), self.draw(image, fits), overlay=self.overlay)

    def check(self, batch: Batch, force: bool) -> None:
        """Refuse a folder in which pictures could replace the batch's images, or be taken for them later."""
        folder = self.folder.resolve()
        if any(folder.is_relative_to(source.resolve()) for source in batch.inputs) or any(
            folder in (*job.path.resolve().parents, job.path.parent.resolve()) for job in batch.jobs
        ):
            raise OutputError(f"{self.folder} would mix pictures with the images to fit: choose a folder beside them")
        if folder.is_file():
            raise OutputError(f"{self.folder} is a file: name a folder for the pictures")
        check_output(self.folder, force=force)


def masks(model: Model, folder: PathName) -> list[Pictures]:
    """Masks of what the model's closed outlines enclose: 255 inside. Several outlines get a subfolder each."""
    outlines = closed_outlines(model.edges)
    if not outlines:
        raise OptionError("this model has no closed outline to fill: for masks, train on labels whose edges form one")
    names = [f"outline-{number}" for number in range(1, len(outlines) + 1)] if len(outlines) > 1 else [""]
    return [
        Pictures(Path(folder, name), partial(_mask, outline)) for name, outline in zip(names, outlines, strict=True)
    ]


def _mask(outline: Array, image: Array, fits: list[Fit]) -> Array:
    mask = np.zeros(image.shape[:2], np.uint8)
    for fit in fits:
        if fit.found and np.isfinite(fit.points[outline]).all():
            mask[rasterise(fit.points[outline], (image.shape[1], image.shape[0]))] = 255
    return mask
