"""Keeping the model up to date with the labels, in the background."""

import threading
import time
from collections.abc import Callable

from aamkit.core.errors import AamkitError, OptionError
from aamkit.core.labels import listed
from aamkit.labelling.learning import SETTINGS, Round, exercise, learn, rehearse
from aamkit.labelling.project import Project
from aamkit.labelling.proposals import Proposer, Trained
from aamkit.labelling.records import Schema
from aamkit.labelling.worker import NICENESS, Chore, Worker
from aamkit.model import Model


class Learner:
    """Trains in two processes. One answers every change with a quick round, which borrows its calibration. The other,
    at a lower priority, checks the labels: it holds each of them out, which gives the error, the suspects and the next
    calibration.

    Attributes:
        given: The model that the user gave.
        own_is_better: Whether the project's own model has overtaken that.
        proposer: The newest models.
        newest: The round that they come from.
        checked: The last round that saw all the labels and borrowed nothing.
        doing: What is under way, for the page.
        problem: Why training failed.
    """

    def __init__(self, project: Project, model: Model | None, then: Callable[[], None]) -> None:
        """`then` is called after each quick round, on its thread, and may use `worker`."""
        self.project, self._then = project, then
        self.given = model and Trained(model, _ids_for(model, project.store.notes.schema))
        self.own_is_better = self._rehearsed = False
        self.proposer = Proposer()
        self.newest: Round | None = None
        self.checked: Round | None = None
        self.doing, self.problem = "Getting ready" if model else "", ""
        self.worker, self._checker, self._lock = Worker(), Worker(2 * NICENESS), threading.Lock()
        self.learning, self.checking = Chore(self._learn), Chore(self._check)
        self._begun = -1

    def outdated(self) -> bool:
        """Whether the labels have changed since the last quick round began."""
        return self._begun != self.project.store.changed

    def most(self) -> int | None:
        """How many objects the accepted images have, or None if that varies."""
        counts = {len(record.accepted) for record in self.project.store.records.values() if record.accepted}
        return None if len(counts) > 1 else max(counts, default=1)

    def check_is_due(self) -> bool:
        """Whether the labels have grown too much to wait for a pause in the work."""
        return bool(self.newest and (not self.checked or self.newest.labels >= SETTINGS.growth * self.checked.labels))

    def suspicion(self, key: str) -> str:
        """Why an image's labels look wrong, unless they have been corrected since."""
        checked = self.checked
        return checked.suspects.get(key, "") if checked and self.project.store[key].changed <= checked.revision else ""

    def close(self) -> None:
        self.worker.close()
        self._checker.close()

    def _learn(self) -> None:
        if not self.outdated():
            return
        self._begun, self.problem = self.project.store.changed, ""
        try:
            if not self._rehearsed and (self.given or not self._has_labels()):
                self._rehearsed = True  # The worker compiles the kernels while the user is busy with the first image.
                exercise(self.worker.run(rehearse, self.given))
                self._adopt(None)
            snapshot = self.project.snapshot()
            self._begun = snapshot.revision
            if self._has_labels():
                self.doing = "Learning"
                self._adopt(self.worker.run(learn, snapshot, self.given, True, self.checked and self.checked.trained))
                self.checking.wake()
            elif self.newest:
                self._adopt(None)
            self.doing = ""
            self._then()
        except AamkitError as error:
            self.doing, self.problem = "", f"Training failed: {error}"

    def _check(self) -> None:
        store = self.project.store
        while not self.check_is_due() and (wait := store.time + SETTINGS.pause_seconds - time.monotonic()) > 0:
            time.sleep(min(wait, 0.1))
        if self._has_labels() and not (self.checked and self.checked.revision == store.changed):
            try:
                self._adopt(self._checker.run(learn, self.project.snapshot(), self.given, False, None))
            except AamkitError as error:
                self.problem = f"Training failed: {error}"

    def _has_labels(self) -> bool:
        return any(record.accepted for record in self.project.store.records.values())

    def _adopt(self, result: Round | None) -> None:
        store = self.project.store
        if result:
            exercise(result.trained)
        with self._lock:
            if not result or (result.whole and result.revision >= (self.checked.revision if self.checked else 0)):
                self.checked = result
            if result and result.error and result.given_error is not None and result.labels >= SETTINGS.fair_trial:
                self.own_is_better = result.error.share < result.given_error
            if not (result and self.newest) or result.revision >= self.newest.revision:
                self.newest = result if self._has_labels() else None
            models = [each for each in (self.given, self.newest and self.newest.trained) if each]
            order = tuple(reversed(models) if self.own_is_better else models)
            self.proposer = Proposer(order, self.most(), self.proposer.version + 1 if models else 0)
        if result and result.error:
            store.note(errors=(*(each for each in store.notes.errors if each.labels < result.labels), result.error))


def _ids_for(model: Model, schema: Schema) -> tuple[str, ...]:
    """The project's id for each of a model's landmarks: by order if they have only been renamed, or else by name."""
    ids = dict(zip(schema.names, schema.ids, strict=True))
    shared = [(i, name) for i, name in enumerate(model.names) if name in ids]
    if len(model.names) == len(ids) and all(schema.names[i] == name for i, name in shared):
        return schema.ids
    if len(shared) < 2:
        raise OptionError(
            f"the model's landmarks ({listed(model.names)}) are not those of the labels ({listed(schema.names)}): "
            "leave out --model, or start another label file"
        )
    return tuple(ids.get(name, f"absent{i}") for i, name in enumerate(model.names))
