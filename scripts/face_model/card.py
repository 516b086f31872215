"""Print the model card's tables, from the subjects that the face model never saw.

Usage: python scripts/face_model/card.py PORTRAITS [MODEL]
"""

import argparse
from dataclasses import fields, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from head import Head
from landmarks import IN_MESH
from portraits import UNIT, Portrait, mean_head, pose_of, read_portraits
from recipe import MOST_YAW, split
from variety import Editor, Variety

import aamkit

INNER, JAW = slice(17, 68), slice(17)
UNEDITED = replace(Variety(), **{field.name: 0.0 for field in fields(Variety)})
EDITS = {
    "Blinks": {"blink": 1},
    "Open jaws": {"jaw": 1},
    "Pouts and lopsided mouths": {"pout": 1, "lopsided": 1},
    "Glasses": {"glasses": 1},
    "A hat or a fringe": {"hat": 1},
    "A hand": {"hand": 1},
    "Side light and shadow": {"side_light": 1, "shadow": 1},
    "Blur": {"blur": 1},
    "Dim light": {"dim": 1},
}
TURNED, SURE = 20, 0.6  # how many faces are turned, and the mean likelihood of a fit that counts as sure
TURN_HEADER = "| Turn | Faces | Lost | Yaw read | Mean likelihood | Sure |\n|---|" + "--:|" * 5
HEADER = (
    "| Faces | Found | Error | Jaw's error | Yaw's error | Mean likelihood | Points within 5 % |\n|---|" + "--:|" * 7
)


def row(title: str, model: aamkit.Model, portraits: list[Portrait], head: Head) -> str:
    """One row: the whole picture is searched, and the figures are those of the faces that are found."""
    figures = []
    for portrait in portraits:
        fit, truth = model.fit(portrait.picture), portrait.mesh[IN_MESH, :2]
        if fit.found:
            gaps, yaw = np.linalg.norm(fit.points - truth, axis=1), pose_of(portrait.mesh, head.mean)[0]
            errors = 100 * gaps[INNER].mean() / UNIT, 100 * gaps[JAW].mean() / UNIT, abs(fit.pose.yaw - yaw)
            figures.append((*errors, fit.likelihood.mean(), np.mean(gaps < 0.05 * model.shape.size(truth))))
    start = f"| {title} | {len(portraits)} | {100 * len(figures) / len(portraits):.0f} % |"
    if not figures:
        return start + " |" * 5
    return start + " {:.2f} | {:.1f} | {:.1f}° | {:.2f} | {:.2f} |".format(*np.mean(figures, 0))


def turn_row(title: str, fits: list[aamkit.Fit]) -> str:
    """One row: the yaw is that of the faces that are found, and a lost one has a likelihood of 0."""
    yaws = [abs(fit.pose.yaw) for fit in fits if fit.found]
    likelihood = np.array([fit.likelihood.mean() * fit.found for fit in fits])
    lost, sure, read = 1 - len(yaws) / len(fits), np.mean(likelihood > SURE), np.median(yaws or [np.nan])
    return (
        f"| {title} | {len(fits)} | {100 * lost:.0f} % | {read:.0f}° | {likelihood.mean():.2f} | {100 * sure:.0f} % |"
    )


def turns(model: aamkit.Model, portraits: list[Portrait], editor: Editor):
    """Rows for faces that are tracked while they turn away, to the left and to the right by turns."""
    yaws, rng, tracks = range(0, 81, 2), np.random.default_rng(0), []
    for i, portrait in enumerate(portraits):
        tracker = aamkit.Tracker(model)
        tracks.append([tracker.update(editor.edit(portrait, rng, ((-1) ** i * yaw, 0)).picture) for yaw in yaws])
    for yaw in range(20, 81, 10):
        yield turn_row(f"Made, {yaw}°", [states[yaws.index(yaw)] for states in tracks])


def tables(model: aamkit.Model, portraits: list[Portrait]):
    """The lines of the tables."""
    kept, held = split(portraits)
    head, rng = Head(mean_head(kept)), np.random.default_rng(0)
    yaw = {each: abs(pose_of(each.mesh, head.mean)[0]) for each in portraits}
    trusted, frontal = ([each for each in held if yaw[each] < most] for most in (MOST_YAW, 15))

    yield f"| Source {HEADER}"
    for source in sorted({each.source for each in held}):
        yield row(source, model, [each for each in trusted if each.source == source], head)
    yield f"\n| Real turn {HEADER}"
    for low, high in pairwise((0, 15, 30, MOST_YAW)):
        yield row(f"{low:.0f} to {high:.0f}°", model, [each for each in held if low <= yaw[each] < high], head)
    yield row(f"Over {MOST_YAW:.0f}°", model, [each for each in portraits if yaw[each] >= MOST_YAW], head)
    yield f"\n| Made edit {HEADER}"
    for title, shares in EDITS.items():
        editor = Editor(trusted, head, replace(UNEDITED, **shares))
        yield row(title, model, [editor.edit(each, rng) for each in frontal], head)
    yield f"\n{TURN_HEADER}"
    yield from turns(model, frontal[:: len(frontal) // TURNED], Editor(trusted, head, UNEDITED))
    profiles = [each for each in portraits if yaw[each] >= MOST_YAW]
    fits = [model.fit(each.picture, start=each.mesh[IN_MESH, :2]) for each in profiles]
    yield turn_row(f"Real, over {MOST_YAW:.0f}°, started from the labels", fits)
    yield turn_row(f"Real, over {MOST_YAW:.0f}°, searched", [model.fit(each.picture) for each in profiles])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Print the face model's errors.")
    parser.add_argument("portraits", type=Path)
    parser.add_argument("model", nargs="?", default="face")
    arguments = parser.parse_args()
    print(*tables(aamkit.load(arguments.model), list(read_portraits(arguments.portraits))), sep="\n")
