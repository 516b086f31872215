"""Arguments and options that several commands share, as types for their parameters."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file made by `aamkit train`.")]
Force = Annotated[bool, Option("--force", help="Replace earlier results. An input is never replaced.")]
Seed = Annotated[int, Option("--seed", min=0, metavar="N", help="The same seed gives the same result.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", min=1, metavar="N", help="How many cores to use; all by default.")]
Scheduler = Annotated[
    str | None,
    Option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster, which must see the same files."),
]
Images = Annotated[
    Path | None,
    Option("--images", metavar="PATH", help="The labelled images' folder, or their video, if not beside the labels."),
]
Format = Annotated[
    str | None, Option("--format", metavar="NAME", help="The format of the labels, if it is not recognised.")
]
YUp = Annotated[bool, Option("--y-up", help="The labels are a plain CSV whose y counts from the bottom.")]
PixelSpacing = Annotated[
    str | None,
    Option(
        "--spacing",
        metavar="SIZE",
        help="The size of a pixel, such as 0.1mm or 0.1x0.2mm; a table with each image's; or `pixels` for no scale.",
    ),
]
MinLikelihood = Annotated[
    float | None,
    Option("--min-likelihood", min=0, max=1, metavar="P", help="Write a point as missing if its likelihood is lower."),
]
MaxRadius = Annotated[
    float | None,
    Option("--max-radius", min=0, metavar="PIXELS", help="Write a point as missing if its radius is larger."),
]
Groups = Annotated[
    str | None,
    Option(
        "--groups",
        metavar="PATTERN",
        help="A regular expression for the part of an image's name that names its group, such as a subject.",
    ),
]
