"""The preset accurate on every real set."""

from harness import SETS, Rows
from peers import preset_rows


def measure() -> Rows:
    for name, split in SETS:
        yield from preset_rows("accurate", name, split)
