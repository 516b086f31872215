from pathlib import Path

import pytest
from hypothesis import settings

import aamkit
from aamkit.demo import draw_heads

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the real data in ../shared is not here")
    return folder


@pytest.fixture(scope="session")
def heads():
    """Forty drawn heads to train on."""
    return draw_heads(40)


@pytest.fixture(scope="session")
def new_heads():
    """Twelve heads that `model` has not seen."""
    return draw_heads(12, seed=1)


@pytest.fixture(scope="session")
def model(heads):
    return aamkit.train(heads)
