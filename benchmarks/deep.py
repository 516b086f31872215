"""The `deep` preset beside the default. Each set takes minutes, and none is run without aamkit[deep]."""

from importlib.util import find_spec

import numpy as np
from harness import Rows, cases, timed, trained

SETS = [
    ("rats", "train", {}),
    ("flies", "train", {"rotation": 180}),
    ("otoliths", "train", {}),
    ("wild-faces", "train", {}),
    ("wild-faces", "train30", {}),
]


def measure() -> Rows:
    for name, split, options in SETS if find_spec("timm") else ():
        for preset in ("default", "deep"):
            (model, seconds), tests = timed(trained, name, split, preset=preset, **options), cases(name)
            fits, times = zip(*(timed(model.fit, image, label.box) for image, label, _ in tests), strict=True)
            gaps = np.linalg.norm(np.subtract([fit.points for fit in fits], [x.label.points for x in tests]), axis=2)
            what = f"{name}/{split}, {preset}"
            yield f"{what}: mean", np.mean(np.nanmean(gaps, 1) / [case.unit for case in tests]), "error"
            yield f"{what}: within the radius", np.mean((gaps < [fit.radius for fit in fits])[gaps >= 0]), "share"
            yield f"{what}: fit", 1e3 * np.median(times), "ms"
            yield f"{what}: training", seconds, "s"
            yield f"{what}: file", len(model.to_bytes()) / 1e6, "MB"
