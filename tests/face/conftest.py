import sys
from itertools import islice
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[2] / "scripts" / "face_model"))

from portraits import read_portraits


@pytest.fixture(scope="session")
def portraits(shared):
    return list(islice(read_portraits(shared / "data" / "portraits"), 40))
