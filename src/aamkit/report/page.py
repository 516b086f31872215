"""What the HTML reports share: one file each, with every picture inside it, that asks nothing of the network."""

from base64 import b64encode
from collections.abc import Callable
from io import BytesIO
from typing import TYPE_CHECKING

import cv2
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from aamkit.core.types import Array, PathName
from aamkit.io.output import atomic

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DOTS_AN_INCH = 170  # sharp on a dense screen at the size at which plots are shown
MAIN, SECOND, FAINT = "#0b7f86", "#d9730d", "#aab2bd"
SERIES = (MAIN, SECOND, "#7a5cc4", "#c2417a", "#5b8a1e", "#55606e")


def write_page(path: PathName, template: str, **values: object) -> None:
    """Fill a template, in which all values are escaped, and write it atomically."""
    pages = Environment(loader=PackageLoader(__package__, "pages"), autoescape=True, undefined=StrictUndefined)
    text = pages.get_template(template).render(values)
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace")


def plot_address(draw: Callable[["Axes"], object], inches: tuple[float, float] = (4.8, 3.3)) -> str:
    """A plot as a data address."""
    from matplotlib.figure import Figure

    figure, file = Figure(inches, layout="constrained"), BytesIO()
    ax = figure.subplots()
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_prop_cycle(color=SERIES)
    draw(ax)
    figure.savefig(file, format="png", dpi=DOTS_AN_INCH, metadata={"Software": None})
    return f"data:image/png;base64,{b64encode(file.getvalue()).decode()}"


def picture_address(rgb: Array, quality: int = 92) -> str:
    """An (H, W, 3) uint8 picture as a data address."""
    data = cv2.imencode(".webp", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_WEBP_QUALITY, quality])[1]
    return f"data:image/webp;base64,{b64encode(data.tobytes()).decode()}"


def plain_number(value: float) -> str:
    """A number to three digits or more, without an exponent."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else np.format_float_positional(value, 3, fractional=False, trim="-")
