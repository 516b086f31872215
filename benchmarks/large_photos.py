"""The memory of training on 2,000 photographs of 12 megapixels. Decoding them takes a few minutes."""

import tempfile
from pathlib import Path

import cv2
from batches import cost
from harness import Rows

import aamkit
from aamkit.demo import draw_heads
from aamkit.io.images import write_image

COUNT, DISTINCT, WIDTH, HEIGHT = 2000, 50, 4000, 3000


def measure() -> Rows:
    with tempfile.TemporaryDirectory() as name:
        folder, heads = Path(name), draw_heads(DISTINCT)
        for number, label in enumerate(heads):
            picture = cv2.resize(label.image, (HEIGHT, HEIGHT))
            write_image(
                folder / f"{number}.jpg", cv2.copyMakeBorder(picture, 0, 0, 0, WIDTH - HEIGHT, cv2.BORDER_REPLICATE)
            )
        images = [folder / f"{number}.jpg" for number in range(COUNT)]
        for number in range(DISTINCT, COUNT):
            images[number].hardlink_to(images[number % DISTINCT])
        points = (heads.points + 0.5) * HEIGHT / len(heads[0].image) - 0.5
        labels = aamkit.Labels.from_arrays(images, [points[number % DISTINCT] for number in range(COUNT)], heads.names)
        aamkit.write_labels(labels, folder / "labels.json")
        seconds, megabytes = cost("train", folder / "labels.json", "-o", folder / "model.aam")
    yield f"training on {COUNT:,} photographs of 12 megapixels: peak memory", megabytes, "MB"
    yield "its processor time", seconds, "s"
