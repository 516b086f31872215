"""The report of a tracked video."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from aamkit.core.labels import numbered_names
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
MOST_SAMPLES, MOST_OBJECTS, MOST_NAMED = 3000, 6, 34


class _Paths:
    """One object's points, thinned as they come. A sample has the least likelihood and most speed of its frames."""

    def __init__(self) -> None:
        self.times: list[float] = []
        self.samples: list[Array] = []
        self._last: tuple[float, Array] | None = None
        self._stride, self._waited = 1, 0

    def add(self, state: State) -> None:
        time, points = self._last or (np.nan, state.points)
        speed = np.linalg.norm(state.points - points, axis=1) / ((state.time - time) or np.nan)
        self._last, sample = (state.time, state.points.copy()), np.vstack([state.points.T, speed, -state.likelihood])
        if self._waited % self._stride:
            np.fmax(self.samples[-1][2:], sample[2:], out=self.samples[-1][2:])
        else:
            if len(self.samples) == MOST_SAMPLES:
                for kept, dropped in zip(self.samples[::2], self.samples[1::2], strict=True):
                    np.fmax(kept[2:], dropped[2:], out=kept[2:])
                self.times, self.samples, self._stride = self.times[::2], self.samples[::2], 2 * self._stride
            self.times.append(state.time)
            self.samples.append(sample.astype(np.float32))
        self._waited += 1

    def draw_paths(self, names: Sequence[str], ax: Axes) -> None:
        x, y = np.array(self.samples)[:, :2].swapaxes(0, 1)
        ax.set_prop_cycle(color=colormaps["turbo"](np.linspace(0.05, 0.95, x.shape[1])))
        lines = ax.plot(x, y, linewidth=0.7)
        if len(names) <= MOST_NAMED:
            labels, columns = map(_literal, names), len(names) // 18 + 1
            ax.legend(lines, labels, frameon=False, fontsize=7, ncols=columns, loc="upper left", bbox_to_anchor=(1, 1))
        ax.set(xlabel="x, pixels", ylabel="y, pixels")
        ax.set_aspect("equal", "datalim")
        ax.invert_yaxis()

    def draw_rows(self, names: Sequence[str], speed: bool, ax: Axes) -> None:
        values = np.array(self.samples)[:, 2].T if speed else -np.array(self.samples)[:, 3].T
        most = np.quantile(np.nan_to_num(values), 0.99) if speed else 1
        edges = np.append(self.times, self.times[-1] + (np.diff(self.times[-2:]).sum() or 1))
        rows, shades = np.arange(len(values) + 1) - 0.5, "magma_r" if speed else "viridis"
        mesh = ax.pcolormesh(edges, rows, values, vmin=0, vmax=most or 1, cmap=shades, rasterized=True)
        ax.figure.colorbar(mesh, label="Pixels a second" if speed else "Likelihood", pad=0.01)
        named = range(0, len(names), len(names) // (MOST_NAMED + 1) + 1)
        ax.set_yticks(named, [_literal(names[i]) for i in named], fontsize=7)
        ax.set_xlabel("Seconds")
        ax.invert_yaxis()


def _literal(name: str) -> str:
    """A name that Matplotlib will not read as mathematics."""
    return name[:30].replace("$", r"\$")


class TrackLog:
    """A tracker's figures over time, and a page that plots them.

    It keeps ten numbers of each state. Points are kept for a few thousand frames, evenly spread, however many come.

    Args:
        names: Of the landmarks.

    Example:
        >>> log = aamkit.TrackLog(model.names)
        >>> log.add(aamkit.Tracker(model).update(labels[0].image))
        >>> log.series("lost")[0].tolist()
        [0.0]
    """

    def __init__(self, names: Sequence[str] = ()) -> None:
        self._names, self._paths = names, defaultdict[int, _Paths](_Paths)
        self._rows: dict[int, array[float]] = defaultdict(lambda: array("f"))

    def add(self, state: State) -> None:
        """Record a state."""
        angles = (state.pose.yaw, state.pose.pitch, state.pose.roll) if state.pose else (np.nan,) * 3
        status = (state.status == "lost", state.status == "occluded")
        figures = (state.confidence, state.outliers, state.reconstruction_error, state.updated)
        self._rows[state.identity].extend((state.time, *status, *figures, *angles))
        self._paths[state.identity].add(state)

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
        plots = self._point_plots() + [
            (name, meaning, plot_address(partial(self._draw, columns, unit), (8, 2.1)))
            for name, meaning, columns, unit in PLOTS
            if np.isfinite(whole[columns[0]]).any()
        ]
        write_page(
            path, "track.html", title=title, facts=facts, plots=plots, shades=SHADES if len(self._rows) == 1 else {}
        )

    def _point_plots(self) -> list[tuple[str, str, str]]:
        plots, longest = [], sorted(self._paths, key=lambda identity: -len(self._rows[identity]))[:MOST_OBJECTS]
        for identity in sorted(longest):
            paths, of = self._paths[identity], f" of object {identity}" * (len(self._paths) > 1)
            names = self._names or numbered_names(paths.samples[0].shape[1])
            size = (8, min(1.2 + 0.13 * len(names), 5.5))
            if np.isfinite(np.array(paths.samples)[:, 0]).any():
                drawings = (
                    ("Paths", "Where each point went.", partial(paths.draw_paths, names), (8, 4.5)),
                    (
                        "Speed",
                        "A lone dark mark is often a point that jumped.",
                        partial(paths.draw_rows, names, True),
                        size,
                    ),
                    (
                        "Likelihood",
                        "Dark stretches are worth correcting.",
                        partial(paths.draw_rows, names, False),
                        size,
                    ),
                )
                plots += [(name + of, meaning, plot_address(draw, inches)) for name, meaning, draw, inches in drawings]
        return plots

    def _draw(self, columns: tuple[str, ...], unit: str, ax: Axes) -> None:
        self.plot(columns, ax).set_ylabel(unit)
        ax.yaxis.set_label_coords(-0.07, 0.5)
        if columns == ("confidence",):
            ax.set_ylim(-0.03, 1.03)
