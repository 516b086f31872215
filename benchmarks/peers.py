"""Each preset beside dlib and menpofit on every real set: error, time of a fit, time to train and model size."""

from harness import DATA, Rows, cases, from_boxes, peer, timed, trained

# Each split, with the setting of dlib that has the lower error on it.
SETS = [
    ("studio-faces", "train", "dlib"),
    ("wild-faces", "train", "dlib"),
    ("wild-faces", "train30", "dlib-small"),
    ("wings", "train", "dlib-small"),
    ("skulls", "train", "dlib"),
    ("chests", "train", "dlib-small"),
    ("mice", "train", "dlib-small"),
]


def measure() -> Rows:
    from_boxes(trained("mice", preset="fast", seed=1), cases("mice"))  # Compiles the kernels.
    for name, split, setting in SETS:
        dlib = peer(setting, name, DATA / name / f"{split}.json")
        for key, unit in (("mean", "error"), ("fit_ms", "ms"), ("train_s", "s")) if dlib else ():
            yield f"{name}/{split}, {setting}: {key}", dlib[key], unit
        for preset in ("fast", "default"):
            title, (model, seconds) = f"{name}/{split}, {preset}", timed(trained, name, split, preset=preset)
            errors, ms = from_boxes(model, cases(name))
            yield f"{title}: mean", errors.mean(), "error"
            yield f"{title}: fit", ms, "ms"
            yield f"{title}: training", seconds, "s"
            yield f"{title}: file", len(model.to_bytes()) / 1e6, "MB"
            if dlib:
                yield f"{title}: fit over dlib's", ms / dlib["fit_ms"], "times"
                yield f"{title}: training over dlib's", seconds / dlib["train_s"], "times"
