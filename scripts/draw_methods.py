"""Draw the pictures of docs/methods.md and docs/cascade.md, from drawn heads and walkers.

python scripts/draw_methods.py
"""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

import aamkit
from aamkit.appearance.model import CHANNELS, sample_patch
from aamkit.appearance.pyramid import Pyramid
from aamkit.demo import draw_heads, draw_walkers
from aamkit.kernels.edges import DIRECTIONS

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "pictures"
START, FIT = "#ff9d2e", "#3dff7a"


def main() -> None:
    heads, label = draw_heads(40), draw_heads(1, seed=1)[0]
    model = aamkit.train(heads, method="regression", texture="rgb", preset="fast")
    draw_modes(model)
    draw_textures(model, label)
    draw_evidence(model, aamkit.train(heads, method="ftsm", preset="fast"), label)
    draw_clutter()
    draw_stages(aamkit.train(heads), label)


def draw_modes(model: aamkit.Model) -> None:
    figure, axes = panels(["mode 1: -2", "mean", "mode 1: +2", "mode 2: -2", "mode 2: +2"])
    deviations = np.sqrt(model.combined.variances[:2])
    for panel, amounts in zip(axes, [(-2, 0), (0, 0), (2, 0), (0, -2), (0, 2)], strict=True):
        picture, points = model.render(deviations * amounts, 200)
        panel.imshow(picture)
        outline(panel, points, model.edges, FIT)
    save(figure, "modes")


def draw_textures(model: aamkit.Model, label: aamkit.Label) -> None:
    figure, (first, *axes) = panels(["image", *CHANNELS])
    show(first, label, model.edges, label.points)
    warp, pyramid = model.appearance.warp, Pyramid.of(label.image, colour=True)
    for panel, texture in zip(axes, CHANNELS, strict=True):
        planes = sample_patch(warp, texture, pyramid, label.points).texture.reshape(-1, len(warp))
        colours = planes if texture == "rgb" else planes.sum(0)[None].repeat(3, 0)
        panel.imshow(np.moveaxis(warp.picture((0.5 + 0.22 * colours).clip(0, 1), 1), 0, 2))
    save(figure, "textures")


def draw_evidence(regression: aamkit.Model, ftsm: aamkit.Model, label: aamkit.Label) -> None:
    titles = ["asm: where it searches", "aam: the residual", "regression: weights for x", "ftsm: feature points"]
    figure, (profiles, residual, weights, features) = panels(titles)
    start = label.points + np.array([5.0, 2.0])
    show(profiles, label, regression.edges, start, START)
    z = start @ (1, 1j)
    for i in range(1, 8):
        normal = 12j * np.exp(1j * np.angle(z[i + 1] - z[i - 1]))
        profiles.plot(*np.array([z[i] - normal, z[i] + normal]).view(float).reshape(2, 2).T, color=FIT)
    for i in (0, 8, 17, 21, 24, 28, 32):
        profiles.add_patch(Circle(tuple(start[i]), 8, color=FIT, fill=False))

    level = ftsm.appearance
    left = level.explain(level.sample(Pyramid.of(label.image), start).texture)[1]
    residual.imshow(level.warp.picture(left, np.nan), cmap="RdBu_r", vmin=-2.5, vmax=2.5)
    row = dict(regression.fitter.corrections[-1].maps())["x"]
    weights.imshow(row, cmap="RdBu_r", vmin=-0.7 * abs(row).max(), vmax=0.7 * abs(row).max())

    level, points = ftsm.fitter.levels[-1], ftsm.fitter.features[-1]
    features.imshow(level.warp.picture(level.mean, np.nan), cmap="gray")
    strongest = np.argsort(points.weights)[len(points.weights) // 3 :]
    places = np.argwhere(level.warp.mask)[points.pixels, ::-1] + points.shifts
    along = DIRECTIONS[1::-1, points.kinds].T * (-0.8, 0.8)
    features.plot(*np.stack([places - along, places + along])[:, strongest].transpose(2, 0, 1), color=FIT)
    save(figure, "evidence")


def draw_stages(model: aamkit.Model, label: aamkit.Label) -> None:
    figure, axes = panels(["start", "after the coarse stages", "after the experts"])
    steps = model.fit(label.image, box=np.add(label.box, (12, -8, 0, 0)), steps=True).steps
    for panel, k, colour in zip(axes, (0, len(model.fitter.coarse.steps), -1), (START, START, FIT), strict=True):
        show(panel, label, model.edges, steps[k].points, colour)
    save(figure, "stages")


def draw_clutter() -> None:
    train, new = draw_walkers(156), draw_walkers(9, seed=1)
    figure = Figure((7.2, 3.15), layout="constrained")
    for method, axes in zip(("asm", "ftsm"), figure.subplots(2, len(new)), strict=True):
        model = aamkit.train(train, method=method, colour=False)
        for panel, label in zip(axes, new, strict=True):
            panel.imshow(label.image)
            outline(panel, model.shape.place(label.box), model.edges, START)
            outline(panel, model.fit(label.image, box=label.box).points, model.edges, FIT)
            panel.set(xticks=[], yticks=[], xlim=(0, 63), ylim=(127, 0))
        axes[0].set_ylabel(method)
    save(figure, "clutter")


def panels(titles: list[str]) -> tuple[Figure, list[Axes]]:
    figure = Figure((7.2, 7.2 / len(titles) + 0.25), layout="constrained")
    axes = list(figure.subplots(1, len(titles)))
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(title, fontsize=9)
        panel.axis("off")
    return figure, axes


def show(panel: Axes, label: aamkit.Label, edges: tuple, points: np.ndarray, colour: str = FIT) -> None:
    panel.imshow(label.image)
    outline(panel, points, edges, colour)
    (left, top), (right, bottom) = label.points.min(0) - 22, label.points.max(0) + 22
    panel.set(xlim=(left, right), ylim=(bottom, top))


def outline(panel: Axes, points: np.ndarray, edges: tuple, colour: str) -> None:
    panel.plot(*points[np.array(edges)].T, color=colour, linewidth=0.9)


def save(figure: Figure, name: str) -> None:
    figure.savefig(FOLDER / f"methods-{name}.webp", dpi=120, pil_kwargs={"quality": 85})


if __name__ == "__main__":
    main()
