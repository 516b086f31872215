"""A project that is open for labelling: all that its page can ask for."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from aamkit.core.errors import AamkitError, OptionError
from aamkit.core.labels import folded, listed
from aamkit.core.types import Box
from aamkit.io.images import natural_key
from aamkit.labelling.catalogue import split
from aamkit.labelling.exporting import Exporting, Product
from aamkit.labelling.finishing import Finishing
from aamkit.labelling.jobs import Jobs
from aamkit.labelling.learner import Learner
from aamkit.labelling.learning import scout
from aamkit.labelling.order import Order
from aamkit.labelling.pictures import Pictures
from aamkit.labelling.project import Project
from aamkit.labelling.proposals import Move, Proposer
from aamkit.labelling.records import Edit, Instance, Point
from aamkit.labelling.results import worst
from aamkit.labelling.snapshot import Scales, header_of
from aamkit.labelling.worker import Chore
from aamkit.model import Model

Json = dict[str, Any]
NO_SIZE = (640, 480)  # Of an image that cannot be read.


class Session:
    """Methods may be called from many threads. None waits for training. What they give is typed in `page/types.js`."""

    def __init__(self, project: Project, model: Model | None = None) -> None:
        self.project, self.store, self.pictures = project, project.store, Pictures()
        self.learner, self.order = Learner(project, model, self._scout), Order(project)
        self.jobs = Jobs(self.order.forget_fits)
        self.preparing = Chore(self._prepare)
        self._current = ""
        self._prepared: tuple[str, Proposer, list[Instance]] | None = None
        self._lists: tuple[object, dict[str, list[str]]] = None, {}
        self.learner.learning.wake()

    def close(self) -> None:
        self.jobs.stop()
        self.learner.close()
        self.order.worker.close()
        self.preparing.wait()

    def edit(self, edit: Edit) -> int:
        revision = self.project.edit(edit)
        self.learner.learning.wake()
        return revision

    def refit(self, key: str, instance: Instance, box: Box | None = None, move: Move | None = None) -> Instance:
        image = self.pictures.get(self.project.catalogue.path(self.project.catalogue.check(key))).bytes
        proposer = self.learner.proposer
        return proposer.refit(proposer.usable(image), instance, box, move)

    def next(self, after: str = "") -> Json | None:
        """The image that teaches most. That is the one that was prepared, if it is still to be done."""
        ready = self._prepared and self._prepared[0]
        key = ready if ready and after and ready != after and not self.store[ready].done else self.order.after(after)
        return self.image(key) if key else None

    def image(self, key: str) -> Json:
        """An image with its record, and the objects to show on it: the work so far, or else a proposal."""
        catalogue, proposer = self.project.catalogue, self.learner.proposer
        tile, (entry, frame) = self.tile(catalogue.check(key)), split(key)
        image = tile | {
            "step": 1,
            "automatic": (0, 1),
            "scale": "",
            "model": proposer.version,
            "video": None,
            "problem": "",
        }
        try:
            if frame is not None:
                frames, rate = catalogue.frames(entry)
                image["video"] = {"key": entry, "frame": frame, "frames": frames, "rate": rate}
            picture = self.pictures.get(catalogue.path(key))
        except AamkitError as error:
            return image | {"problem": str(error)}
        if self._kept(key) is None:
            objects = self._proposal(key, proposer)
        else:
            objects = [proposer.completed(proposer.usable(picture.bytes), each) for each in tile["objects"]]
        if key != self._current:
            self._current = key
            self.preparing.wake()
        details = {
            "size": picture.size,
            "step": picture.step,
            "automatic": picture.automatic,
            "scale": self._scale(key),
        }
        return image | details | {"objects": objects, "note": self._doubt(key)}

    def tile(self, key: str, note: str = "") -> Json:
        catalogue = self.project.catalogue
        header = header_of(catalogue.path(key))
        objects = [each for each in self._kept(key) or () if each.points]
        size = header.size if header else NO_SIZE
        return {
            "key": key,
            "name": catalogue.name(key),
            "size": size,
            "record": self.store[key],
            "objects": objects,
            "note": note,
        }

    def page(self, list: str, first: int, count: int, search: str = "") -> Json:
        """Some tiles of one of the gallery's lists."""
        if (keys := self.lists().get(list)) is None:
            raise OptionError(f"there is no list {list!r}")
        if search:
            keys = [key for key in keys if folded(search) in folded(self.project.catalogue.name(key))]
        first = min(first, max(len(keys) - 1, 0) // count * count)
        tiles = [self.tile(key, self._note(key)) for key in keys[first : first + count]]
        return {"first": first, "total": len(keys), "tiles": tiles}

    def lists(self) -> dict[str, list[str]]:
        """The keys in each of the gallery's lists."""
        job, records, catalogue = self.jobs.job, self.store.records, self.project.catalogue
        checked = self.learner.checked
        state = self.store.revision, id(checked), job and (id(job), job.running)
        if self._lists[0] != state:
            newest = sorted(records, key=lambda key: (-records[key].labelled, -records[key].revision))
            lists = {
                "fitted": self.order.fitted(),
                "doubtful": [key for key in {**(checked.suspects if checked else {}), **records} if self._doubt(key)],
                "accepted": [key for key in newest if records[key].accepted is not None],
                "drafts": [key for key in newest if records[key].draft is not None and not records[key].skipped],
                "skipped": [key for key in newest if records[key].skipped],
                "all": [*map(catalogue.first, catalogue.entries)],
            }
            self._lists = state, lists
        return self._lists[1]

    def status(self, key: str = "") -> Json:
        learner, project, notes = self.learner, self.project, self.store.notes
        if learner.outdated():  # The label file may have been changed by another program.
            learner.learning.wake()
        reference, models = self._reference(), learner.proposer.models
        frames = self.lists()["accepted"] if split(key)[1] is not None else ()
        named = {each.individual for record in self.store.records.values() for each in record.accepted or ()}
        return {
            "schema": notes.schema.revision,
            "revision": self.store[key].revision,
            "counts": {name: len(keys) for name, keys in self.lists().items()},
            "model": {
                "version": learner.proposer.version,
                "labels": learner.newest.labels if learner.newest else 0,
                "guessing": bool(models) and not models[0].model.verifier.calibrated,
                "doing": learner.doing,
                "note": learner.problem,
            },
            "usual": learner.proposer.most or 0,
            "videos": len(project.catalogue.videos),
            "labelled": [at for video, at in map(split, frames) if video == split(key)[0]],
            "individuals": sorted(filter(None, named), key=natural_key),
            "errors": notes.errors,
            "file": {
                "name": project.file.path.name,
                "behind": project.behind,
                "problem": project.problem,
                "note": project.note,
            },
            "reference": f"{reference} {self.store[reference].changed}" if reference else learner.given and "model",
            "job": self.jobs.job,
        }

    def reference(self) -> Json | None:
        """A tile of the accepted object that shows the most landmarks, or else of the given model's mean shape."""
        if key := self._reference():
            return self.tile(key) | {"objects": [max(self.store[key].accepted or (), key=self._shown)]}
        if given := self.learner.given:
            mean = given.model.shape.place((0, 0, 200, 200)).tolist()
            return {
                "key": "",
                "objects": [
                    Instance({id: Point((x, y), "pinned") for id, (x, y) in zip(given.ids, mean, strict=True)})
                ],
            }
        return None

    def fit_rest(self) -> None:
        self.jobs.start("fit", Finishing.fit, self._finishing())

    def export(self, what: Product, format: str, fits: bool) -> None:
        project = self.project
        stem = project.exports / project.file.path.stem
        exporting = Exporting(self._finishing(), stem, project.origin, self.store.notes.imports)
        self.jobs.start("export", Exporting.export, exporting, what, format, fits)

    def _finishing(self) -> Finishing:
        learner, given = self.learner, self.learner.given
        leads = bool(given and not learner.own_is_better)
        enough = given and leads and self.store.notes.schema.id_set <= set(given.ids)
        own = None if enough or not self.lists()["accepted"] else int(leads)
        proposer = Proposer((given,) if given and (leads or own is None) else (), learner.most())
        return Finishing(self.project.snapshot(), proposer, own, self.order.results)

    def _kept(self, key: str) -> Sequence[Instance] | None:
        """The objects that are stored for an image, if any: a draft, the labels, or a fit that found something."""
        record = self.store[key]
        if record.draft is not None or record.accepted is not None:
            return record.accepted if record.draft is None else record.draft
        fitted = self.order.results.get(key)
        return fitted if fitted and any(each.points for each in fitted) else None

    def _proposal(self, key: str, proposer: Proposer) -> list[Instance]:
        if (ready := self._prepared) and ready[:2] == (key, proposer):
            return ready[2]
        return proposer.propose(proposer.usable(self.pictures.get(self.project.catalogue.path(key)).bytes))

    def _prepare(self) -> None:
        """Decode and fit the image that will come next."""
        if key := self.order.after(self._current) if self._current else None:
            with suppress(AamkitError):
                proposer = self.learner.proposer
                _ = self.pictures.get(self.project.catalogue.path(key)).automatic
                self._prepared = key, proposer, self._proposal(key, proposer)

    def _scout(self) -> None:
        self.preparing.wake()
        learner = self.learner
        if learner.proposer.models and not learner.outdated():
            images = {key: self.project.catalogue.path(key) for key in self.order.to_scout()}
            self.order.doubts = learner.worker.run(scout, learner.proposer, images, unwanted=learner.outdated)
            self.preparing.wake()

    def _shown(self, instance: Instance) -> int:
        points = map(instance.points.get, self.store.notes.schema.ids)
        return sum(bool(point and point.state == "pinned") for point in points)

    def _reference(self) -> str | None:
        """Of the first few images that were accepted and the newest few, the earliest that shows the most."""
        keys = self.lists()["accepted"]
        some = [key for key in (*keys[:-6:-1], *keys[:5][::-1]) if self.store[key].accepted]
        return max(some, key=lambda key: max(map(self._shown, self.store[key].accepted or ())), default=None)

    def _doubt(self, key: str) -> str:
        """What to check in an accepted image, if anything."""
        record, schema = self.store[key], self.store.notes.schema
        if record.accepted and (text := self.learner.suspicion(key)):
            return f"{text[0].upper()}{text[1:]}."
        lacking = [each for each in record.accepted or () if not each.points.keys() >= schema.id_set]
        names = (x.name for x in schema.landmarks if x.id not in lacking[0].points)
        return f"It has no label for {listed(names)} yet. Place that, and accept." if lacking else ""

    def _note(self, key: str) -> str:
        record, objects = self.store[key], self._kept(key)
        if record.done and record.draft is None:
            return self._doubt(key) or ("Skipped" if record.skipped else "Accepted")
        if record.draft is not None:
            return "Skipped" if record.skipped else "In progress"
        if objects is None:
            return "Nothing found" if self.order.results.get(key) is not None else ""
        if not all(each.points for each in objects):
            return "An object is missing"
        return f"Least likely point {worst(objects):.0%}".replace("%", " %")

    def _scale(self, key: str) -> str:
        spacing, source = Scales(self.project.catalogue, self.store.records).of(key)
        if not spacing:
            return ""
        origin = (
            "from its file"
            if not source
            else "measured here"
            if source == key
            else f"from {self.project.catalogue.name(source)}"
        )
        return f"1 px is {spacing.x:.4g} {spacing.unit}, {origin}"
