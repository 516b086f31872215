"""DICOM images, through pydicom. Only pixels and their size leave this module, never a patient's fields."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from aamkit.core.errors import AamkitError, ImageError
from aamkit.core.labels import Spacing
from aamkit.core.limits import check_pixels
from aamkit.core.types import Array

if TYPE_CHECKING:
    from pydicom import Dataset

SUFFIXES = (".dcm", ".dicom", ".ima")
SIGNATURE = slice(128, 132)

# PixelSpacing is calibrated to the patient where it differs from the detector's, so it comes first.
SPACING_TAGS = ("PixelSpacing", "ImagerPixelSpacing")
CENTIMETRES = 3  # The code for this unit in an ultrasound region.


def is_dicom(start: bytes) -> bool:
    """Whether a file with these first bytes is DICOM."""
    return start[SIGNATURE] == b"DICM"


def read_header(path: Path) -> tuple[tuple[int, int], Spacing | None]:
    """The width and height, and the size of a pixel, without decoding the image."""
    with _opened(path, pixels=False) as data:
        return (int(data.Columns), int(data.Rows)), _spacing(data)


def read_pixels(path: Path) -> Array:
    """The image, with higher values brighter: (H, W) float32 from 0 to 1 over the range of its data, or RGB.

    Stretching gives one picture the same values whether it is stored signed, rescaled or inverted.
    """
    with _opened(path, pixels=True) as data:
        from pydicom.pixels.decoders.base import get_decoder
        from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
        from pydicom.uid import ImplicitVRLittleEndian, JPEGExtended12Bit

        if "TransferSyntaxUID" not in data.file_meta:
            data.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
        syntax = data.file_meta.TransferSyntaxUID
        if not get_decoder(syntax).is_available:
            raise ImageError(f"{path} is compressed as {syntax.name}: for its decoder, pip install 'aamkit[dicom]'")
        if syntax == JPEGExtended12Bit and data.BitsStored > 8 and not find_spec("libjpeg"):
            raise ImageError(f"{path} is 12-bit lossy JPEG: for its decoder (GPL), pip install 'pylibjpeg[libjpeg]'")
        if data.PhotometricInterpretation == "PALETTE COLOR":
            return apply_color_lut(data.pixel_array, data)
        if data.pixel_array.ndim == 3:
            return data.pixel_array
        values = apply_modality_lut(data.pixel_array, data).astype(np.float32)
        if data.PhotometricInterpretation == "MONOCHROME1":
            values *= -1
        values -= values.min()
        values /= values.max() or 1
        return values


@contextmanager
def _opened(path: Path, pixels: bool) -> Iterator["Dataset"]:
    try:
        import pydicom
    except ImportError:
        raise ImageError(f"{path} is a DICOM file: to read it, pip install 'aamkit[dicom]'") from None
    try:
        data = pydicom.dcmread(path, stop_before_pixels=not pixels, force=True)
        if "Rows" not in data:
            raise ImageError(f"{path} is not a DICOM image, since it has no pixels: leave it out")
        if (frames := int(data.get("NumberOfFrames") or 1)) > 1:
            raise ImageError(f"{path} holds {frames} frames: export them as single images")
        check_pixels(int(data.Columns), int(data.Rows), path)
        yield data
    except AamkitError:
        raise
    except Exception as error:  # pydicom has no common base class, and its messages may quote a patient's fields.
        raise ImageError(f"{path} is damaged DICOM ({type(error).__name__}): export it again") from None


def _spacing(data: "Dataset") -> Spacing | None:
    pairs = [(float(value[1]), float(value[0])) for tag in SPACING_TAGS if np.size(value := data.get(tag)) == 2]
    regions = {
        (10 * abs(region.PhysicalDeltaX), 10 * abs(region.PhysicalDeltaY))
        for region in data.get("SequenceOfUltrasoundRegions", ())
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == CENTIMETRES
    }
    if len(regions) == 1:
        pairs += regions
    return next((Spacing(x, y, "mm") for x, y in pairs if 0 < x < math.inf and 0 < y < math.inf), None)
