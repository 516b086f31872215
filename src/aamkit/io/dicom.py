"""DICOM images and cine loops, through pydicom. Only pixels, their size and their rate leave this module."""

import math
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from aamkit.core.errors import ImageError
from aamkit.core.labels import Spacing
from aamkit.core.limits import check_pixels
from aamkit.core.pixels import data_range
from aamkit.core.types import Array
from aamkit.io.container import Container, Header

if TYPE_CHECKING:
    from pydicom import Dataset

SUFFIXES = (".dcm", ".dicom", ".ima")
SIGNATURE = slice(128, 132)
CENTIMETRES = 3  # The code for this unit in an ultrasound region.


def is_dicom(start: bytes, path: Path) -> bool:
    """Whether a file with these first bytes is DICOM. Old ones have no signature."""
    return start[SIGNATURE] == b"DICM" or path.suffix.lower() in SUFFIXES


class Dicom(Container):
    def __init__(self, path: Path) -> None:
        try:
            from pydicom import dcmread
        except ImportError:
            raise ImageError(f"{path} is a DICOM file: to read it, pip install 'aamkit[dicom]'") from None
        self.path = path
        data = dcmread(path, stop_before_pixels=True, force=True)
        if "Rows" not in data:
            raise ImageError(f"{path} is not a DICOM image, since it has no pixels: leave it out")
        check_pixels(int(data.Columns), int(data.Rows), path)
        self.header = Header((int(data.Columns), int(data.Rows)), _spacing(data))
        self.count = max(1, int(data.get("NumberOfFrames") or 1))
        if self.count > path.stat().st_size:
            raise EOFError
        self.rate = _rate(data)

    def pixels(self, index: int) -> Array:
        """RGB, or (H, W) float32 from 0 to 1 over the range of the data, with higher values brighter and padding black.

        Stretching gives one picture the same values whether it is stored signed, rescaled or inverted.
        """
        values = self._values(index)
        if values.ndim == 3:
            return values
        low, high = data_range(values) if self.count == 1 else self._range
        values -= low
        values /= high - low or 1
        return np.nan_to_num(values, copy=False).clip(0, 1, out=values)

    @cached_property
    def _range(self) -> tuple[float, float]:
        samples = []
        for index in self.sampled_frames():
            with suppress(ValueError, RuntimeError):  # A damaged frame is reported when its turn comes.
                samples.append(self._values(index))
        return data_range(np.concatenate(samples))

    def _values(self, index: int) -> Array:
        from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
        from pydicom.pixels.utils import pixel_array

        data = self._data
        stored = pixel_array(data, index=index)
        if data.PhotometricInterpretation == "PALETTE COLOR":
            return apply_color_lut(stored, data)[..., :3]
        if stored.ndim == 3:
            return stored
        values = apply_modality_lut(stored, data).astype(np.float32)
        if data.PhotometricInterpretation == "MONOCHROME1":
            values *= -1
        if (padding := _padding(data, stored)) is not None:
            values[padding] = np.nan
        return values

    @cached_property
    def _data(self) -> "Dataset":
        from pydicom import dcmread
        from pydicom.pixels.decoders.base import get_decoder
        from pydicom.uid import ImplicitVRLittleEndian, JPEGExtended12Bit

        path, data = self.path, dcmread(self.path, force=True)
        if "TransferSyntaxUID" not in data.file_meta:
            data.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
        syntax = data.file_meta.TransferSyntaxUID
        try:
            decoder = get_decoder(syntax)
        except NotImplementedError:
            raise ImageError(f"{path} is compressed as {syntax.name}, which is not read: export it again") from None
        if not decoder.is_available:
            raise ImageError(f"{path} is compressed as {syntax.name}: for its decoder, pip install 'aamkit[dicom]'")
        if syntax == JPEGExtended12Bit and data.BitsStored > 8 and not find_spec("libjpeg"):
            raise ImageError(f"{path} is 12-bit lossy JPEG: for its decoder (GPL), pip install 'pylibjpeg[libjpeg]'")
        return data


def _padding(data: "Dataset", stored: Array) -> Array | None:
    """Where the pixels are not part of the picture (PS3.3, C.7.5.1.1.2)."""
    ends = [data.get(tag) for tag in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if not isinstance(ends[0], int):
        return None
    # The cast mends a negative value that was written as unsigned.
    values = np.array([end for end in ends if isinstance(end, int)]).astype(stored.dtype)
    return np.asarray((values.min() <= stored) & (stored <= values.max()))


def _field(data: "Dataset", tag: str) -> Any:
    """A field of a classic file, or of an enhanced file's functional groups."""
    groups = [*data.get("SharedFunctionalGroupsSequence", ()), *data.get("PerFrameFunctionalGroupsSequence", ())[:1]]
    macros = [item for group in groups for element in group if element.VR == "SQ" for item in element.value]
    return next((value for place in (data, *macros) if (value := place.get(tag)) is not None), None)


def _positive(value: Any, count: int = 1) -> list[float]:
    """A field's numbers, if it has `count` and all are above zero."""
    with suppress(TypeError, ValueError):
        numbers = [float(number) for number in np.ravel(value)]
        if len(numbers) == count and all(0 < number < math.inf for number in numbers):
            return numbers
    return []


def _spacing(data: "Dataset") -> Spacing | None:
    """The size of a pixel at the patient, as far as the file tells it (PS3.3, 10.7.1)."""
    patient, detector = (_positive(_field(data, tag), 2) for tag in ("PixelSpacing", "ImagerPixelSpacing"))
    # PixelSpacing that only repeats the detector's has not been corrected for the beam's divergence.
    if detector and (not patient or (patient == detector and not _field(data, "PixelSpacingCalibrationType"))):
        [magnification] = _positive(_field(data, "EstimatedRadiographicMagnificationFactor")) or [1.0]
        patient = [side / magnification for side in detector]
    regions = {
        (10 * abs(region.PhysicalDeltaY), 10 * abs(region.PhysicalDeltaX))
        for region in data.get("SequenceOfUltrasoundRegions", ())
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == CENTIMETRES
    }
    patient = patient or _positive(list(regions), 2)
    return Spacing(patient[1], patient[0], "mm") if patient else None


def _rate(data: "Dataset") -> float | None:
    steps = np.ravel(data.get("FrameTimeVector") or [0])[1:]
    milliseconds = _positive(data.get("FrameTime")) or _positive(steps.mean() if steps.size else None)
    rates = [1000 / step for step in milliseconds] + _positive(data.get("CineRate"))
    return next(iter(rates + _positive(data.get("RecommendedDisplayFrameRate"))), None)
