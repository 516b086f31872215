"""The report of a tracked video."""

from array import array
from collections import defaultdict
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from aamkit.core.types import Array, PathName
from aamkit.report.page import plot_address, write_page
from aamkit.tracking.state import State

COLUMNS = (
    "time",
    "lost",
    "occluded",
    "confidence",
    "outliers",
    "reconstruction_error",
    "updated",
    "yaw",
    "pitch",
    "roll",
)
PLOTS = (
    ("Confidence", "That this is the object, and that the fit is right.", ("confidence",), "0 to 1"),
    ("Outliers", "The object's pixels that the online appearance model cannot explain.", ("outliers",), "Share"),
    ("Reconstruction error", "What the appearance basis leaves unexplained.", ("reconstruction_error",), "RMS"),
    ("Updates", "Frames learned into the appearance basis so far.", ("updated",), "Frames"),
    ("Pose", "From the mean view: yaw to the right, pitch up, roll clockwise.", ("yaw", "pitch", "roll"), "Degrees"),
)
SHADES = {"occluded": "#fbe3b0", "lost": "#f6c9cf"}
MOST_IN_LEGEND = 9


class TrackLog:
    """A tracker's figures over time. It keeps ten numbers of each state, and no points or pixels."""

    def __init__(self) -> None:
        self._rows: dict[int, array[float]] = defaultdict(lambda: array("f"))

    def add(self, state: State) -> None:
        """Record a state."""
        angles = (state.pose.yaw, state.pose.pitch, state.pose.roll) if state.pose else (np.nan,) * 3
        status = (state.status == "lost", state.status == "occluded")
        figures = (state.confidence, state.outliers, state.reconstruction_error, state.updated)
        self._rows[state.identity].extend((state.time, *status, *figures, *angles))

    def series(self, column: str) -> dict[int, Array]:
        """One of COLUMNS, for each object by its identity."""
        return {
            identity: np.array(rows[COLUMNS.index(column) :: len(COLUMNS)]) for identity, rows in self._rows.items()
        }

    def plot(self, columns: tuple[str, ...], ax: Axes) -> Axes:
        """Plot some of COLUMNS against time, with updates as a running total. A lone object's troubles are shaded."""
        times = self.series("time")
        for column in columns:
            for identity, values in self.series(column).items():
                label = " ".join([column] * (len(columns) > 1) + [f"object {identity}"] * (len(times) > 1))
                ax.plot(times[identity], values.cumsum() if column == "updated" else values, linewidth=1.2, label=label)
        for status, shade in SHADES.items() if len(times) == 1 else ():
            ((time,), (flags,)) = times.values(), self.series(status).values()
            ax.fill_between(time, flags, color=shade, linewidth=0, step="mid", transform=ax.get_xaxis_transform())
        if 1 < len(columns) * len(times) <= MOST_IN_LEGEND:
            ax.legend(frameon=False, ncols=3, loc="lower right", bbox_to_anchor=(1, 0.97), borderaxespad=0)
        ax.set_xlabel("Seconds")
        ax.margins(x=0)
        return ax

    def write(self, path: PathName, title: str = "Tracking") -> None:
        """Write the plots as one HTML page that works offline."""
        whole = {column: np.concatenate([[], *self.series(column).values()]) for column in COLUMNS}
        count, lost, occluded = max(len(whole["time"]), 1), whole["lost"].sum(), whole["occluded"].sum()
        facts = {
            "Frames": f"{len(np.unique(whole['time'])):,}",
            **({"Objects": str(len(self._rows))} if len(self._rows) > 1 else {}),
            "Tracked": f"{(len(whole['time']) - lost - occluded) / count:.1%}",
            "Occluded": f"{occluded / count:.1%}",
            "Lost": f"{lost / count:.1%}",
            "Updates": f"{whole['updated'].sum():,.0f}",
        }
        plots = [
            (name, meaning, plot_address(partial(self._draw, columns, unit), (8, 2.1)))
            for name, meaning, columns, unit in PLOTS
            if np.isfinite(whole[columns[0]]).any()
        ]
        write_page(
            path, "track.html", title=title, facts=facts, plots=plots, shades=SHADES if len(self._rows) == 1 else {}
        )

    def _draw(self, columns: tuple[str, ...], unit: str, ax: Axes) -> None:
        self.plot(columns, ax).set_ylabel(unit)
        ax.yaxis.set_label_coords(-0.07, 0.5)
        if columns == ("confidence",):
            ax.set_ylim(-0.03, 1.03)
