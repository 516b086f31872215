"""Label files, with one module for each format."""

from aamkit.io.labels.formats import output_format
from aamkit.io.labels.reading import label_files, read_labels, read_polygons
from aamkit.io.labels.writing import write_labels

__all__ = ["label_files", "output_format", "read_labels", "read_polygons", "write_labels"]
