"""A small project on disk, on which every command can be tried."""

from dataclasses import replace
from pathlib import Path

from aamkit.core.labels import Labels
from aamkit.core.types import PathName, Progress
from aamkit.demo.sets import draw_heads
from aamkit.demo.video import FRAME_RATE, draw_video
from aamkit.io.images import write_image
from aamkit.io.labels import write_labels
from aamkit.io.video import write_video
from aamkit.model import Model
from aamkit.report.glasses import make_glasses
from aamkit.shape.mesh import write_obj
from aamkit.training.train import train

TURN = 35  # degrees either way: ample for depth, and more than the video's head turns
VIDEO_SEED, VIDEO_SIZE = 5, (400, 300)


def write_project(
    folder: PathName, examples: int = 60, tests: int = 12, frames: int = 165, progress: Progress | None = None
) -> Model:
    """Write `images/`, `train.json`, `test.json`, `video.mp4`, `model.aam` and `glasses.obj`, and give the model.

    The people in the tests and in the video are not among the examples. The model has a 3D shape, which takes about
    a dozen examples. Files of these names are replaced, and others are left alone.
    """
    folder = Path(folder)
    if progress:
        progress("Drawing", 0.0)
    labels = write_heads(folder, "train", draw_heads(examples, 0, TURN))
    write_heads(folder, "test", draw_heads(tests, 1, TURN))
    with write_video(folder / "video.mp4", FRAME_RATE) as write:
        for frame in draw_video(frames, VIDEO_SEED, size=VIDEO_SIZE, lamp=True, occluder=True):
            write(frame.image, frame.time)
    model = train(labels, shape3d=True, progress=progress)
    model.save(folder / "model.aam")
    assert model.structure is not None
    write_obj(folder / "glasses.obj", make_glasses(model.structure, model.names))
    return model


def write_heads(folder: Path, name: str, drawn: Labels) -> Labels:
    """Write drawn labels as `NAME.json` and JPEG files in `images/`, and give the labels of those files."""
    items = []
    for number, label in enumerate(drawn, 1):
        assert not isinstance(label.image, Path)
        items.append(replace(label, image=folder / "images" / f"{name}-{number:02}.jpg"))
        write_image(folder / "images" / f"{name}-{number:02}.jpg", label.image)
    labels = replace(drawn, items=tuple(items))
    write_labels(labels, folder / f"{name}.json")
    return labels
