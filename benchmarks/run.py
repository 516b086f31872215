"""Run benchmarks, and print their figures as Markdown.

    python benchmarks/run.py [TOPIC ...]

A topic is a module in this folder; with none, all are run. docs/benchmarks.md says what they need.
"""

import os
import sys
from importlib import import_module
from pathlib import Path

# One thread, as the peers have. Benchmarks of several threads ask for them by `jobs`.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")

TOPICS = sorted(path.stem for path in Path(__file__).parent.glob("*.py") if path.stem not in ("harness", "run"))


def main(topics: list[str]) -> None:
    if unknown := set(topics) - set(TOPICS):
        sys.exit(f"there is no benchmark {', '.join(unknown)}: choose from {', '.join(TOPICS)}")
    for topic in topics or TOPICS:
        print(f"\n## {topic}\n\n| What | Figure | Unit |\n|---|--:|---|", flush=True)
        for what, figure, unit in import_module(topic).measure():
            print(f"| {what} | {float(figure):.4g} | {unit} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
