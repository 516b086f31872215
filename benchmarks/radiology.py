"""Radiographs as users have them: skulls as 12-bit MONOCHROME1 DICOM, and lungs as masks."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pydicom
from harness import DATA, Rows

import aamkit
from aamkit.core.labels import Labels
from aamkit.core.pixels import to_grey
from aamkit.io.images import image_size, read_image, write_image
from aamkit.io.masks import read_masks
from aamkit.shape.correspondence import corresponding_outlines
from aamkit.shape.outlines import closed_outlines, rasterise

SKULL_PIXEL = 0.2  # Millimetres.
LUNG_POINTS = 50


def measure() -> Rows:
    with TemporaryDirectory() as folder:
        yield from skulls(Path(folder))
        yield from lungs(Path(folder))


def skulls(folder: Path) -> Rows:
    train, test = (aamkit.read_labels(DATA / "skulls" / f"{split}.json") for split in ("train", "test"))
    errors = []
    for learned, tested in (train, test), (as_dicom(train, folder / "train"), as_dicom(test, folder / "test")):
        model = aamkit.train(learned)
        fits = [model.fit(label.image, box=label.box) for label in tested]
        sizes = np.array([(SKULL_PIXEL, SKULL_PIXEL) if tested is test else fit.spacing[:2] for fit in fits])
        errors.append(np.linalg.norm(([fit.points for fit in fits] - tested.points) * sizes[:, None], axis=2).mean())
    yield "skulls: error from JPEG files", errors[0], "mm"
    yield "skulls: error from DICOM files, with their own spacing", errors[1], "mm"
    yield "skulls: DICOM against JPEG", 100 * (errors[1] / errors[0] - 1), "%"


def as_dicom(labels: Labels, folder: Path) -> Labels:
    folder.mkdir()
    items = []
    for index, label in enumerate(labels):
        data = pydicom.Dataset()
        data.SOPClassUID, data.PixelSpacing = pydicom.uid.SecondaryCaptureImageStorage, [SKULL_PIXEL, SKULL_PIXEL]
        inverted = np.round(4095 * (1 - to_grey(read_image(label.image)) / 255)).astype(np.uint16)
        data.set_pixel_data(inverted, "MONOCHROME1", 12)
        data.save_as(folder / f"IM{index}", enforce_file_format=True)
        items.append(replace(label, image=folder / f"IM{index}"))
    aamkit.write_labels(replace(labels, items=tuple(items)), folder / "labels.json")
    return aamkit.read_labels(folder / "labels.json")


def lungs(folder: Path) -> Rows:
    train, test = (aamkit.read_labels(DATA / "chests" / f"{split}.json") for split in ("train", "test"))
    right_lung = closed_outlines(train.edges)[0]
    for label in train:
        mask = rasterise(label.points[right_lung], image_size(label.image))
        write_image(folder / "masks" / f"{label.image.stem}.png", 255 * mask.astype(np.uint8))
    outlines = corresponding_outlines(read_masks(folder / "masks", DATA / "chests" / "images"), LUNG_POINTS)
    kept = [overlap(label.points, read_image(folder / "masks" / f"{label.image.stem}.png") > 0) for label in outlines]
    yield f"right lungs: outlines of {LUNG_POINTS} points against their masks", np.mean(kept), "Dice"
    model = aamkit.train(outlines)
    scores = [
        overlap(model.fit(label.image).points, rasterise(label.points[right_lung], image_size(label.image)))
        for label in test
    ]
    yield "right lungs: test images, searched with no box", np.mean(scores), "Dice"


def overlap(outline: np.ndarray, mask: np.ndarray) -> float:
    filled = rasterise(outline, mask.shape[::-1])
    return 2 * (filled & mask).sum() / (filled.sum() + mask.sum())
