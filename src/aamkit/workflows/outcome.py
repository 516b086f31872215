"""What a batch gave, gathered from its table and the records that it started from."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from aamkit.core.fit import Fit
from aamkit.core.labels import Label, Labels, listed
from aamkit.core.types import Array
from aamkit.finding.choice import Choice
from aamkit.workflows.objects import is_open
from aamkit.workflows.sources import Batch
from aamkit.workflows.table import Row


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """What a batch gave.

    Attributes:
        labels: Every object in order: manual points as they were, fitted ones, and none where it was not found.
        names: Each label's image, as the table names it.
        objects: Each label's number in its image, in reading order from 1; empty if the table has no such column.
        fits: The model's fit, as rounded in the table, by the index of its label.
        choice: The rule that chose among equally good objects.
        contested: The images in which an object was left out that was as good as one that was kept.
        unfilled: The images with fewer objects than empty records, which were left empty.
        failures: Why each image that could not be fitted could not, by its name.
        resumed: How many images an earlier run had done.
    """

    labels: Labels
    names: tuple[str, ...]
    objects: tuple[int | None, ...]
    fits: dict[int, Fit]
    choice: Choice
    contested: tuple[str, ...]
    unfilled: tuple[str, ...]
    failures: dict[str, str]
    resumed: int

    @property
    def found(self) -> int:
        """How many of the fits found their object."""
        return sum(fit.found for fit in self.fits.values())

    @property
    def manual(self) -> list[int]:
        """The indices of the labels that had all their points already."""
        return [index for index, label in enumerate(self.labels) if index not in self.fits and not label.empty]

    def least_confident(self, count: int) -> list[int]:
        """The indices of the fits to check first: those not found, and then by their least likely point."""

        def trust(index: int) -> tuple[bool, float, float]:
            fit = self.fits[index]
            return fit.found, self.least_likely(index)[1], np.nansum(fit.likelihood)

        return sorted(self.fits, key=trust)[:count] if count else []

    def least_likely(self, index: int) -> tuple[str, float]:
        """The name and the likelihood of a fit's least likely point."""
        likelihood = self.fits[index].likelihood
        landmark = int(np.where(np.isnan(likelihood), np.inf, likelihood).argmin())
        return self.labels.names[landmark], float(np.nan_to_num(likelihood[landmark]))

    def best_points(self, index: int) -> Array:
        """A label's points; or, if it was fitted from a box and not found, the model's best estimate."""
        label = self.labels[index]
        return self.fits[index].points if label.empty and index in self.fits else label.points

    def title(self, index: int) -> str:
        """A label's image, with the object's number where images have several."""
        return self.names[index] + (f" #{self.objects[index]}" if self.objects and self.objects[index] else "")

    @property
    def doubts(self) -> list[str]:
        """Where it is not known which object was meant, in words."""
        doubts = []
        if self.contested and self.choice.rule == "best":
            doubts.append(
                f"another object was as good in {len(self.contested)} of {len(set(self.names))} images, and the most "
                f"confident was taken: {listed(self.contested)}. Choose with --pick, or keep more with --count or --all"
            )
        if self.unfilled:
            doubts.append(
                f"fewer objects were found than there are empty records in {listed(self.unfilled)}, so it is not known "
                "which record is whose, and they stay empty: label the objects that were missed, and fit again"
            )
        return doubts

    def __repr__(self) -> str:
        return f"<Outcome: {self.found} found, {len(self.fits) - self.found} not found, {len(self.failures)} failed>"


def collect(
    batch: Batch, rows: dict[str, list[Row]], choice: Choice, failures: dict[str, str], resumed: int
) -> Outcome:
    """A batch's labels, filled in from the rows of its table. A project's record without a row stays as it was."""
    entries: list[tuple[str, Label, Row | None]] = []
    totals, seen = Counter(batch.names), Counter[str]()
    for index, (name, label) in enumerate(zip(batch.names, batch.labels, strict=True)):
        own, place = rows.get(name, []), seen[name]
        seen[name] += 1
        if place < len(own) or index < batch.records:
            entries.append((name, label, own[place] if place < len(own) else None))
        if seen[name] == totals[name]:  # An image's last label is followed by the further objects that were found.
            blank = label.points * np.nan
            entries += [(name, Label(label.image, blank, None, label.spacing, label.size), x) for x in own[place + 1 :]]

    fits = {index: row.fit for index, (_, label, row) in enumerate(entries) if row and is_open(label)}
    items = tuple(_filled(label, fits[i]) if i in fits else label for i, (_, label, _) in enumerate(entries))
    numbers = tuple(int(row.notes["object"]) if row and "object" in row.notes else None for _, _, row in entries)
    crowded = [name for name in totals if name in rows and rows[name][0].notes["rivals"] not in ("", "0")]
    unfilled = {name for name in crowded if any(row.fit.confidence == 0 for row in rows[name])}
    return Outcome(
        labels=replace(batch.labels, items=items),
        names=tuple(name for name, _, _ in entries),
        objects=numbers if any(numbers) else (),
        fits=fits,
        choice=choice,
        contested=tuple(name for name in crowded if name not in unfilled),
        unfilled=tuple(name for name in crowded if name in unfilled),
        failures=failures,
        resumed=resumed,
    )


def _filled(label: Label, fit: Fit) -> Label:
    """A label with a fit's points where it had none. Its own are not rounded."""
    extra = {**label.extra, "score": fit.confidence}
    if not fit.found:
        return replace(label, extra=extra)
    points = fit.points if label.empty else np.where(label.present[:, None], label.points, fit.points)
    return replace(label, points=points, likelihood=fit.likelihood, unknown=None, extra=extra)
