"""The presets fast and default on every real set: error and size, and the time of a fit beside dlib's."""

from harness import SETS, Rows, cases, from_boxes, peer, timed, trained

TIMED = ("studio-faces", "wild-faces", "wings", "skulls")


def preset_rows(preset: str, name: str, split: str) -> Rows:
    model, seconds = timed(trained, name, split, preset=preset)
    if name in TIMED and split == "train":
        peer("dlib-clock", name)  # Now, so that both are timed at nearly the same moment.
    errors, ms = from_boxes(model, cases(name))
    yield f"{name}/{split}, {preset}: mean", errors.mean(), "error"
    yield f"{name}/{split}, {preset}: fit", ms, "ms"
    yield f"{name}/{split}, {preset}: training, on two threads", seconds, "s"
    yield f"{name}/{split}, {preset}: file", len(model.to_bytes()) / 1e6, "MB"
    yield f"{name}/{split}, {preset}: has a wide search", model.fitter.wide is not None, "yes or no"
    if name in TIMED and split == "train" and (dlib := peer("dlib-clock", name)):
        yield f"{name}/{split}, {preset}: fit over dlib's {dlib['fit_ms']} ms", ms / dlib["fit_ms"], "times"


def measure() -> Rows:
    from_boxes(trained("mice", preset="fast", seed=1), cases("mice"))  # Compiles the kernels.
    for name, split in SETS:
        for preset in ("fast", "default"):
            yield from preset_rows(preset, name, split)
