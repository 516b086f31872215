"""Small and large inputs, all of drawn heads: landmarks, training images, and images' sizes and types."""

from dataclasses import replace

import cv2
import numpy as np
from harness import Rows, best_ms, timed

import aamkit
from aamkit.core.pixels import to_grey
from aamkit.demo import draw_heads

SIZES = ((320, 240), (1920, 1080), (3840, 2160), (6000, 4000))


def measure() -> Rows:
    heads, tests = draw_heads(500), draw_heads(20, seed=1)
    model = aamkit.train(heads[:40])
    for count in (4, 100, 1000):
        yield from _training(f"{count} landmarks, 40 images", _with(heads[:40], count), _with(tests, count))
    for count in (5, 50, 500, 5000):
        items = tuple(replace(label, image=label.image.view()) for label in heads[np.arange(count) % len(heads)])
        yield from _training(f"36 landmarks, {count} images", replace(heads, items=items), tests)
    yield from _full_size()
    for width, height in SIZES:
        scale = height / len(tests[0].image)
        rgb = cv2.warpAffine(tests[0].image, np.eye(2, 3) * scale, (width, height), borderMode=cv2.BORDER_REPLICATE)
        box, grey = tuple(np.multiply(tests[0].box, scale)), to_grey(rgb)
        for kind, image in (("grey", grey), ("RGB", rgb), ("16-bit", grey * np.uint16(257))):
            yield f"{width} x {height} {kind}: fit from a box", best_ms(model.fit, image, box), "ms"
            yield f"{width} x {height} {kind}: search and fit", best_ms(model.fit, image), "ms"
        gap = np.linalg.norm(model.fit(grey).points / scale - tests[0].points, axis=1).mean()
        yield f"{width} x {height}: error", 100 * gap / np.ptp(tests[0].points, axis=0).max(), "% of size"


def _full_size() -> Rows:
    """The same heads drawn small and large, so that the large ones have detail that shrinking could lose."""
    for side in (256, 2048):
        model, tests = aamkit.train(draw_heads(40, size=side)), draw_heads(20, seed=1, size=side)
        error = aamkit.evaluate(model, tests).relative_errors.mean()
        yield f"trained and fitted at {side} x {side}: error", 100 * error, "% of size"


def _with(labels: aamkit.Labels, count: int) -> aamkit.Labels:
    """The labels with so many landmarks, each at a fixed place on one of the edges."""
    ends = labels.points[:, np.array(labels.edges)[np.arange(count) * len(labels.edges) // count]]
    share = (np.arange(count) * len(labels.edges) / count % 1)[:, None]
    return aamkit.Labels.from_arrays([x.image for x in labels], ends[:, :, 0] * (1 - share) + ends[:, :, 1] * share)


def _training(title: str, labels: aamkit.Labels, tests: aamkit.Labels) -> Rows:
    model, seconds = timed(aamkit.train, labels)
    cases = [(to_grey(label.image), (*label.points.min(0), *np.ptp(label.points, axis=0))) for label in tests]
    gaps = np.linalg.norm([model.fit(*case).points for case in cases] - tests.points, axis=2)
    yield f"{title}: training", seconds, "s"
    yield f"{title}: fit", np.median([best_ms(model.fit, *case) for case in cases]), "ms"
    yield f"{title}: file", len(model.to_bytes()) / 1e6, "MB"
    yield f"{title}: error", gaps.mean(), "pixels"
