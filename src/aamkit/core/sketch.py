"""A small drawing of landmarks, by which values show themselves in notebooks."""

from collections.abc import Iterable
from html import escape

import numpy as np

from aamkit.core.types import Array

SIDE, MARGIN, DOT = 200, 20, 2


def sketch(caption: str, points: Array, edges: Iterable[tuple[int, int]] = (), radius: Array | None = None) -> str:
    """HTML that shows a caption above (L, 2) points, the edges between them and a ring of each one's radius."""
    known, marks = np.isfinite(points.sum(1)), []
    if not known.any():
        return f"<code>{escape(caption)}</code>"
    scale = SIDE / (np.ptp(points[known], axis=0).max() or 1)
    xy = ((points - points[known].min(0)) * scale + MARGIN).round(1)
    for a, b in edges:
        if known[a] and known[b]:
            marks.append(f'<path d="M{xy[a, 0]} {xy[a, 1]}L{xy[b, 0]} {xy[b, 1]}" stroke="gray"/>')
    for i in np.flatnonzero(known):
        circle = f'<circle cx="{xy[i, 0]}" cy="{xy[i, 1]}" fill="teal"'
        marks.append(f'{circle} r="{DOT}"/>')
        if radius is not None:
            marks.append(f'{circle} r="{min(radius[i] * scale, SIDE):.1f}" opacity="0.2"/>')
    width, height = xy[known].max(0) + MARGIN
    return f'<code>{escape(caption)}</code><br><svg width="{width:.0f}" height="{height:.0f}">{"".join(marks)}</svg>'
