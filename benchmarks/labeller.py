"""A simulated labeller, who starts from nothing and drags the worst point until all are within 3 % of the size.

It takes the images in the order that the page offers them. As on the page, each arrives before the last label has been
learned, and the refits use the model that has learned it. The points are accepted as they then stand, so the model
learns from its own near misses. Clicks that place a point count as drags.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from harness import DATA, Rows
from msgspec import structs

import aamkit
from aamkit.labelling.labelfile import LabelFile
from aamkit.labelling.project import Project
from aamkit.labelling.records import Edit, Instance, Point
from aamkit.labelling.session import Session

SETS = ("wild-faces", "chests", "wings", "otoliths")
IMAGES, TOLERANCE = 30, 0.03


def corrected(session: Session, image: dict, truth: np.ndarray) -> tuple[Instance, int]:
    """The image's object once it is good enough, and the drags that this took."""
    ids, size = session.store.notes.schema.ids, np.ptp(truth, axis=0).max()
    instance, drags = image["objects"][0] if image["objects"] else Instance({}), 0
    while (
        gaps := np.nan_to_num(np.linalg.norm(instance.array(ids) - truth, axis=1), nan=1e9)
    ).max() > TOLERANCE * size:
        pin = {ids[gaps.argmax()]: Point(tuple(truth[gaps.argmax()].tolist()), "pinned")}
        instance = session.refit(image["key"], structs.replace(instance, points=instance.points | pin))
        drags += 1
    return instance, drags


def labelled(labels: aamkit.Labels) -> Iterator[int]:
    """The drags that each image takes."""
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Project(LabelFile(Path(folder, "labels.json")), [x.image for x in labels], labels[:0])) as project,
        closing(Session(project)) as session,
    ):
        truths, image = {project.catalogue.key(label.image): label.points for label in labels}, session.next()
        while image:
            image = image if image["objects"] else session.image(image["key"])
            key, (instance, drags) = image["key"], corrected(session, image, truths[image["key"]])
            accepted = Instance({id: Point(point.at, "pinned") for id, point in instance.points.items()})
            session.edit(Edit({key: structs.replace(image["record"], accepted=(accepted,))}))
            image = session.next(key)
            session.learner.learning.wait()
            while session.learner.check_is_due() and not session.learner.problem:
                time.sleep(0.05)
            session.preparing.wait()
            if session.learner.problem:
                raise RuntimeError(session.learner.problem)
            yield drags


def measure() -> Rows:
    drags = points = 0
    for name in SETS:
        labels = aamkit.read_labels(DATA / name / "train.json")[:IMAGES]
        each = np.array(list(labelled(labels)))
        drags, points = drags + each.sum(), points + each.size * len(labels.names)
        yield f"{name}, all {IMAGES} images", each.mean() / len(labels.names), "drags a point"
        yield f"{name}, the last 10", each[-10:].mean() / len(labels.names), "drags a point"
    yield "All four sets together", drags / points, "drags a point"
