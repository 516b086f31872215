"""Large inputs: how reading labels grows with their number, and the memory of training on large photographs."""

import os
import resource
import time
import tracemalloc
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

import aamkit
from aamkit.core.errors import AamkitWarning
from aamkit.demo import draw_heads
from aamkit.io.images import write_image

USUAL = 200
FILES = {"coco": "a.json", "tps": "a.tps", "dlib": "a.xml", "cvat": "b.xml", "dlc": "a.csv", "csv": "b.csv", "pts": "p"}
PHOTOGRAPHS, PHOTOGRAPH, DISTINCT = 2000, (4000, 3000), 20


def measure() -> Iterator[tuple[str, float, str]]:
    yield from reading()
    yield from training()


def reading() -> Iterator[tuple[str, float, str]]:
    with TemporaryDirectory() as small, TemporaryDirectory() as large:
        usual, tenfold = reading_costs(Path(small), USUAL), reading_costs(Path(large), 10 * USUAL)
    for name in FILES:
        seconds, memory = np.divide(tenfold[name], usual[name])
        yield f"{name}: time to read {10 * USUAL:,} labels over {USUAL}", seconds, "x"
        yield f"{name}: memory to read {10 * USUAL:,} labels over {USUAL}", memory, "x"


def reading_costs(folder: Path, count: int) -> dict[str, tuple[float, int]]:
    write_image(folder / "source.png", np.zeros((100, 100), np.uint8))
    images = copies([folder / "source.png"], count)
    labels = aamkit.Labels.from_arrays(images, np.random.default_rng(0).uniform(0, 100, (count, 12, 2)))
    costs = {}
    for name, file in FILES.items():
        with warnings.catch_warnings(action="ignore", category=AamkitWarning):
            aamkit.write_labels(labels, folder / file, name)
        start = time.process_time()
        aamkit.read_labels(folder / file, images=folder)
        seconds = time.process_time() - start
        tracemalloc.start()
        aamkit.read_labels(folder / file, images=folder)
        costs[name] = seconds, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return costs


def training() -> Iterator[tuple[str, float, str]]:
    heads, (width, height) = draw_heads(DISTINCT), PHOTOGRAPH
    with TemporaryDirectory() as name, ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        sources = [Path(name, f"source{index}.jpg") for index in range(DISTINCT)]
        for source, head in zip(sources, heads, strict=True):
            square = cv2.resize(head.image, (height, height))
            write_image(source, cv2.copyMakeBorder(square, 0, 0, 0, width - height, cv2.BORDER_REPLICATE))
        points = np.resize(
            (heads.points + 0.5) * height / len(heads[0].image) - 0.5, (PHOTOGRAPHS, len(heads.names), 2)
        )
        peak = fresh.submit(peak_of_training, aamkit.Labels.from_arrays(copies(sources, PHOTOGRAPHS), points)).result()
    yield f"peak memory of training on {PHOTOGRAPHS:,} images of 12 megapixels", peak, "GB"


def peak_of_training(labels: aamkit.Labels) -> float:
    aamkit.train(labels)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def copies(sources: list[Path], count: int) -> list[Path]:
    """Hard links, which are separate images to aamkit and take no room."""
    paths = [sources[0].with_stem(str(index)) for index in range(count)]
    for index, path in enumerate(paths):
        os.link(sources[index % len(sources)], path)
    return paths
