"""Fitting all that is not labelled. This runs in a worker process."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import structs

from aamkit.core.errors import AamkitError, LabelError, VideoError
from aamkit.core.fit import Fit
from aamkit.core.labels import Label, Labels, listed
from aamkit.core.types import Progress
from aamkit.io.images import load_image
from aamkit.labelling.catalogue import joined, split
from aamkit.labelling.learning import teachable
from aamkit.labelling.proposals import Proposer, Trained
from aamkit.labelling.records import Instance
from aamkit.labelling.results import Results
from aamkit.labelling.snapshot import Snapshot
from aamkit.labelling.store import BLANK
from aamkit.tracking.keyframes import model_from_keyframes
from aamkit.training.train import train
from aamkit.workflows.parallel import run_each
from aamkit.workflows.tracks import track

Fits = Iterator[tuple[str, Sequence[Instance]]]
BATCH = 100  # Fits are stored this many at a time.

_trained: dict[tuple[Path, int], Trained] = {}  # The last model, which an export after a fit uses again.


@dataclass(frozen=True)
class Finishing:
    """A project, ready to be fitted.

    Attributes:
        snapshot: Its labels.
        proposer: With the model that the user gave, if that is to be used.
        own: Where among its models to put one that is trained here; None if none is needed.
        results: Where the fits are kept.
    """

    snapshot: Snapshot
    proposer: Proposer
    own: int | None
    results: Results

    def fit(self, progress: Progress) -> str:
        """Fit all the images that are not done, track the videos, and say what happened."""
        return " ".join(filter(None, self.outcome(True, progress)))

    def outcome(self, again: bool, progress: Progress) -> tuple[str, str]:
        """Fit and track, and say what was done and what could not be.

        Unless `again`, fits that the user may have reviewed are kept, and so are tracks whose labels are unchanged.
        """
        catalogue, records = self.snapshot.catalogue, self.snapshot.records
        images = [key for key in catalogue.entries if key not in catalogue.videos and not records.get(key, BLANK).done]
        videos = sorted(catalogue.videos, key=catalogue.position)
        if not again:
            images = [key for key, objects in self.results.each(images) if objects is None]
            videos = [video for video in videos if not self._is_tracked(video)]
        if not images and not videos:
            return "No image is left to fit.", ""
        models = list(self.proposer.models)
        if self.own is not None:
            models.insert(self.own, self.model(progress))
        if not models:
            raise LabelError("there is no model yet: accept an image first")
        proposer, failures = replace(self.proposer, models=tuple(models)), list[str]()
        self._keep(self._search(images, proposer, failures, progress))
        fitted, tracked = len(images) - len(failures), []
        for video in videos:
            try:
                self._keep(self._track(video, proposer, progress))
                tracked.append(catalogue.name(video))
            except VideoError as error:
                failures.append(f"{catalogue.name(video)} ({error})")
        lines = [f"Fitted {fitted:,} image{'s' * (fitted > 1)}."] * bool(fitted)
        lines += [f"Tracked {listed(tracked, 3)}."] * bool(tracked)
        return " ".join(lines), f"Could not read {listed(failures, 3)}." if failures else ""

    def model(self, progress: Progress) -> Trained:
        """A model of all the labels: as `aamkit train` makes it, or for videos alone as `aamkit track` does."""
        catalogue = self.snapshot.catalogue
        if (state := (self.results.path, self.snapshot.revision)) not in _trained:
            labels, ids = teachable(self.snapshot, list(self.snapshot.accepted))
            _trained.clear()
            learn = model_from_keyframes if len(catalogue.videos) == len(catalogue.entries) else train
            _trained[state] = Trained(learn(labels, progress=progress), ids)
        return _trained[state]

    def _is_tracked(self, video: str) -> bool:
        changes = (record.changed for key, record in self.snapshot.records.items() if split(key)[0] == video)
        try:
            last = joined(video, self.snapshot.catalogue.frames(video)[0] - 1)
        except VideoError:
            return False
        return self.results.revision(last) >= max(changes, default=0)

    def _keep(self, fits: Fits) -> None:
        while batch := list(itertools.islice(fits, BATCH)):
            self.results.add(batch, self.snapshot.revision)

    def _search(self, keys: list[str], proposer: Proposer, failures: list[str], progress: Progress) -> Fits:
        catalogue, model = self.snapshot.catalogue, proposer.models[0].model
        outcomes = run_each(lambda _, key: proposer.search(load_image(catalogue.path(key))), model, keys)
        with closing(outcomes):
            for count, (key, outcome) in enumerate(zip(keys, outcomes, strict=True), 1):
                progress(f"Fitting {count:,} of {len(keys):,}", count / len(keys))
                if isinstance(outcome, AamkitError):
                    failures.append(catalogue.name(key))
                yield key, () if isinstance(outcome, AamkitError) else proposer.with_missing(outcome)

    def _track(self, video: str, proposer: Proposer, progress: Progress) -> Fits:
        """Track a video, with its accepted frames as keyframes. Only objects that have names there fix an identity."""
        first, catalogue = proposer.models[0], self.snapshot.catalogue
        accepted = {key: own for key, own in self.snapshot.accepted.items() if split(key)[0] == video}
        labels = tuple(
            Label(catalogue.path(key), each.array(first.ids), individual=each.individual)
            for key, own in accepted.items()
            for each in own
        )
        count = max(map(len, accepted.values()), default=0) or proposer.most or 1
        keyframes = Labels(labels, first.model.names) if labels else None
        tracks = track(first.model, catalogue.path(video), count=count, keyframes=keyframes, progress=progress)
        keys = [joined(video, frame) for frame in tracks.frames.tolist()]
        labelled = {
            (t, int(hits.argmax())): each
            for t, key in enumerate(keys)
            for each in accepted.get(key, ())
            if (hits := np.isclose(tracks.points[t], each.array(first.ids)).sum((1, 2))).any()
        }
        names = _track_names(((n, each.individual) for (_, n), each in labelled.items()), count)
        lacking = len(proposer.models) > 1 and not self.snapshot.schema.id_set <= set(first.ids)

        def instance(t: int, n: int) -> Instance:
            status = "lost" if accepted.get(keys[t]) == () else str(tracks.status[t, n])
            own = labelled.get((t, n), Instance({}))
            if not own.points and status != "lost":
                arrays = tracks.points[t, n], tracks.radius[t, n], tracks.likelihood[t, n]
                confidence = np.nan_to_num(tracks.confidence[t, n], nan=1.0)
                own = first.with_fit(own, Fit(*arrays, confidence, True, tracks.mirrored[t, n]))
                own = proposer.completed(load_image(catalogue.path(keys[t])), own) if lacking else own
            return structs.replace(own, tracked=(float(tracks.time[t]), status, names[n]))

        for t, key in enumerate(keys):
            yield key, [instance(t, n) for n in range(count)]


def _track_names(met: Iterable[tuple[int, str | None]], count: int) -> list[str]:
    """Each track is named after the first individual that it meets in a keyframe, or else gets a free number."""
    names: dict[int, str] = {}
    for number, individual in met:
        if individual and individual not in names.values():
            names.setdefault(number, individual)
    free = (name for name in map(str, itertools.count(1)) if name not in names.values())
    return [names.get(number) or next(free) for number in range(count)]
