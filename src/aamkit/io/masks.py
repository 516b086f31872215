"""Masks as polygons, with the images that they belong to."""

import re
from pathlib import Path

import cv2
import numpy as np

from aamkit.core.errors import ImageError, LabelError
from aamkit.core.labels import Label, Labels
from aamkit.core.pixels import checked, to_grey, to_rgb
from aamkit.core.types import Array, PathName
from aamkit.io.images import image_size, is_image, list_images, read_image, read_spacing, walk
from aamkit.io.labels.locate import locate

TAG = re.compile(r"^(mask|seg)[ _-]|[ _.-](masks?|seg|segmentation|labels?|gt)$", re.IGNORECASE)
MOST_CLASSES = 32  # A mask with more values than this has soft edges or JPEG noise, and is cut at half its range.
SPECK = 0.002  # Parts and holes below this share of a class's largest part are slips of the brush.
HOLE = "hole in "


def holds_masks(path: Path) -> bool:
    """Whether a file is an image, or a folder has images without label files of their names, which masks have not."""
    if not path.is_dir():
        return is_image(path)
    files = list(walk(path))
    drawn = {file.with_suffix("") for file in files if file.suffix.lower() in (".json", ".roi", ".zip", ".txt")}
    return any(map(is_image, files)) and not any(is_image(file) and file.with_suffix("") in drawn for file in files)


def read_masks(path: PathName, images: PathName | None = None) -> Labels:
    """Labels without landmarks, each with its mask's file as `extra["mask"]` and its `extra["polygons"]`.

    A mask has its image's name, perhaps with a tag such as `_mask`. The image is looked for in `images`, or else
    beside tagged masks, or in a folder `images` next to the masks' own. Those not found have paths that do not exist.
    """
    listing = list_images(path)
    tagged = [mask for mask in listing if TAG.search(mask.path.stem)]
    masks = tagged or listing
    folder = Path(path) if Path(path).is_dir() else Path(path).parent
    if images is not None and not Path(images).is_dir():
        raise ImageError(f"{images} is not a folder: give the one that holds the images")
    root = Path(images) if images else folder if len(masks) < len(listing) else folder.resolve().parent / "images"
    wanted = [(root / Path(mask.name).parent, TAG.sub("", mask.path.stem)) for mask in masks]
    items = []
    for mask, image in zip(masks, locate(wanted, root, True, {mask.path.resolve() for mask in masks}), strict=True):
        pixels = checked(read_image(mask.path))
        size, found = (pixels.shape[1], pixels.shape[0]), image.is_file()
        if found and (actual := image_size(image)) != size:
            raise LabelError(
                f"{mask.path} is {size[0]} x {size[1]}, but {image} is {actual[0]} x {actual[1]}: "
                "export each mask at its image's size"
            )
        extra = {"mask": mask.path, "polygons": mask_polygons(pixels)}
        items.append(Label(image, np.empty((0, 2)), None, read_spacing(image) if found else None, size, extra))
    return Labels(tuple(items), ())


def mask_polygons(mask: Array) -> list[tuple[str, Array]]:
    """The class and the (K, 2) outline of each part and hole of a grey or RGB mask.

    The background is the commonest value along the border, and each other value is a class.
    """
    codes = mask if mask.ndim == 2 else to_rgb(mask) @ np.array([1 << 16, 1 << 8, 1], np.uint32)
    values = np.unique(codes)
    if len(values) > MOST_CLASSES or _has_soft_edges(codes, values):
        grey = to_grey(mask)
        codes, values = grey > (int(grey.min()) + int(grey.max())) / 2, np.array([False, True])
    border, counts = np.unique(np.concatenate([codes[0], codes[-1], codes[:, 0], codes[:, -1]]), return_counts=True)
    classes = values[values != border[counts.argmax()]]
    polygons = []
    for value in classes:
        contours, tree = cv2.findContours((codes == value).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
        areas = [cv2.contourArea(contour) for contour in contours]
        name, least = f"class {value}" if len(classes) > 1 else "mask", SPECK * max(areas, default=0)
        polygons += [
            (HOLE * int(tree[0, i, 3] >= 0) + name, _pixel_border(contour[:, 0]))
            for i, contour in enumerate(contours)
            if areas[i] > least
        ]
    return polygons


def _has_soft_edges(codes: Array, values: Array) -> bool:
    """Whether some value is only a fringe, with no solid patch of its own."""
    patch = np.ones((3, 3), np.uint8)
    return len(values) > 2 and not all(cv2.erode((codes == value).view(np.uint8), patch).any() for value in values)


def _pixel_border(centres: Array) -> Array:
    """A contour through the centres of a region's outermost pixels, moved out to their edges and rid of its steps."""
    before, after = np.roll(centres, 1, axis=0), np.roll(centres, -1, axis=0)
    tangents = np.roll(after, -1, axis=0) - np.roll(before, 1, axis=0)
    normals = tangents[:, ::-1] * (-1, 1) / np.maximum(np.linalg.norm(tangents, axis=1, keepdims=True), 1)
    return np.asarray((before + 2 * centres + after) / 4 + normals * np.abs(normals).max(axis=1, keepdims=True) / 2)
