"""What the demonstration does with its project: fit the unseen heads, and put glasses on the one in the video."""

from collections import Counter
from pathlib import Path

from aamkit.core.types import Progress
from aamkit.demo.video import FRAME_RATE
from aamkit.evaluation.fitting import evaluate
from aamkit.evaluation.scores import Evaluation
from aamkit.io.images import write_image
from aamkit.io.labels import read_labels
from aamkit.io.video import read_frames, video_info, write_video
from aamkit.model import Model
from aamkit.report.graphics import Graphics
from aamkit.report.overlay import draw_fits
from aamkit.report.sheet import arrange
from aamkit.tracking.tracker import Tracker


def fit_tests(folder: Path, model: Model) -> Evaluation:
    """Search the test images, with no box, and write the fits as `fits.png`."""
    result = evaluate(model, read_labels(folder / "test.json"), search=True)
    tiles = [draw_fits(label.image, fit, model.edges) for label, fit in zip(result.labels, result.fits, strict=True)]
    write_image(folder / "fits.png", arrange(tiles))
    return result


def track_video(folder: Path, model: Model, progress: Progress) -> Counter[str]:
    """Write `tracked.mp4`, with the tracker's points beside the glasses, and count the frames of each status."""
    tracker, glasses = Tracker(model), Graphics.load(model, thing=folder / "glasses.obj")
    statuses, count = Counter[str](), video_info(folder / "video.mp4").frames or 1
    with write_video(folder / "tracked.mp4", FRAME_RATE) as write:
        for frame in read_frames(folder / "video.mp4"):
            state = tracker.update(frame.rgb, time=frame.time)
            write(
                arrange([draw_fits(frame.rgb, state, model.edges), glasses.draw(frame.rgb.copy(), state)]), frame.time
            )
            statuses[state.status] += 1
            progress("Tracking", (frame.index + 1) / count)
    return statuses
