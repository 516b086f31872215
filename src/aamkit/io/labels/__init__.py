"""Label files, with one module for each format."""

import json
from pathlib import Path

import numpy as np

from aamkit.core.labels import Label, Labels
from aamkit.core.types import PathName
from aamkit.io.output import atomic


def read_labels(path: PathName, images: PathName | None = None, format: str | None = None) -> Labels:
    """Read COCO keypoints."""
    data = json.loads(Path(path).read_bytes())
    files = {image["id"]: Path(images or Path(path).parent, image["file_name"]) for image in data["images"]}
    items = []
    for note in data["annotations"]:
        values = np.reshape(note["keypoints"], (-1, 3)).astype(float)
        points = np.where(values[:, 2:] > 0, values[:, :2], np.nan)
        items.append(Label(files[note["image_id"]], points, tuple(note["bbox"]) if "bbox" in note else None))
    kind = data["categories"][0]
    return Labels(tuple(items), tuple(kind["keypoints"]), tuple((a - 1, b - 1) for a, b in kind.get("skeleton", ())))


def write_labels(labels: Labels, path: PathName, format: str | None = None) -> None:
    """Write COCO keypoints."""
    images, notes = [], []
    for i, label in enumerate(labels, 1):
        images.append({"id": i, "file_name": str(Path(str(label.image)).absolute())})
        keypoints = np.column_stack([np.nan_to_num(label.points), 2 * label.present]).ravel().tolist()
        notes.append({"id": i, "image_id": i, "keypoints": keypoints} | ({"bbox": label.box} if label.box else {}))
    kind = {"id": 1, "keypoints": labels.names, "skeleton": [(a + 1, b + 1) for a, b in labels.edges]}
    with atomic(path) as temporary:
        temporary.write_text(json.dumps({"images": images, "annotations": notes, "categories": [kind]}))
