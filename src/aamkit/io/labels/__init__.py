"""Label files, with one module for each format."""

from aamkit.io.labels.axes import other_readings
from aamkit.io.labels.formats import output_format
from aamkit.io.labels.naming import frame_of
from aamkit.io.labels.reading import (
    holds_polygons,
    input_files,
    label_files,
    read_labels,
    read_polygons,
    read_predictions,
)
from aamkit.io.labels.source import read_table
from aamkit.io.labels.writing import with_ids, write_labels, write_sliders

__all__ = [
    "frame_of",
    "holds_polygons",
    "input_files",
    "label_files",
    "other_readings",
    "output_format",
    "read_labels",
    "read_polygons",
    "read_predictions",
    "read_table",
    "with_ids",
    "write_labels",
    "write_sliders",
]
