"""Error on wild-faces against the number of labelled images, beside dlib's."""

import json
import tempfile
from pathlib import Path

from harness import DATA, Rows, cases, from_boxes, peer

import aamkit

FOLDER = DATA / "wild-faces"
COUNTS = (5, 10, 30, 100, 161)  # The last is a fifth of the set. The `peers` benchmark has all of it.


def measure() -> Rows:
    coco = json.loads((FOLDER / "train.json").read_text())
    images = [image | {"file_name": str(FOLDER / image["file_name"])} for image in coco["images"]]
    with tempfile.TemporaryDirectory() as folder:
        for count in COUNTS:
            path = Path(folder) / f"{count}.json"
            path.write_text(json.dumps(coco | {"images": images[:count], "annotations": coco["annotations"][:count]}))
            errors, _ = from_boxes(aamkit.train(aamkit.read_labels(path)), cases(FOLDER.name))
            yield f"{count} images: aamkit", errors.mean(), "% of eye distance"
            if dlib := peer("dlib-small", FOLDER.name, path):
                yield f"{count} images: dlib", dlib["mean"], "% of eye distance"
