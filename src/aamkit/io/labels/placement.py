"""Telling from their images that labels are not in pixels."""

from collections.abc import Sequence

import numpy as np

from aamkit.core.errors import LabelError
from aamkit.core.labels import Label
from aamkit.core.pixels import to_grey
from aamkit.io.images import load_image

# Labels scaled to millimetres huddle by the origin: within this share of the image, on ground this much plainer.
HUDDLE, PLAIN_GROUND = 0.25, 0.5
IMAGES_LOOKED_AT = 3


def check_placement(sized: Sequence[tuple[Label, tuple[int, int]]]) -> None:
    """Refuse points that are mostly off their images, or that huddle on plain ground by the origin."""
    if not sized:
        return
    places = np.concatenate([label.points[label.present] / size for label, size in sized])
    mend = "they are not pixels of these images (they may be centred, or in real units): export them unscaled"
    if (outside := (np.abs(places - 0.5) > 0.5).any(axis=1).mean()) > 0.5:
        raise LabelError(f"{outside:.0%} of the points lie outside their images, so {mend}")
    x, y = places.T
    huddled = x.max() < HUDDLE and (y.max() < HUDDLE or y.min() > 1 - HUDDLE)
    if huddled and all(_on_plain_ground(label) for label, _ in sized[:IMAGES_LOOKED_AT]):
        raise LabelError(f"all the points lie in an empty corner of their images, so {mend}")


def _on_plain_ground(label: Label) -> bool:
    grey = to_grey(load_image(label.image))
    left, top = np.nanmin(label.points, axis=0).clip(0).astype(int)
    right, bottom = np.nanmax(label.points, axis=0).clip(0).astype(int) + 1
    ground = grey[top:bottom, left:right]
    return min(ground.shape) > 1 and bool(ground.std() < PLAIN_GROUND * grey[::4, ::4].std())
