import numpy as np
import pytest

from aamkit.io.images import write_image


@pytest.fixture
def picture(tmp_path):
    """Writes a noisy grey image of 100 x 80 pixels, or another size, below the test's folder."""

    def write(name, size=(100, 80)):
        write_image(tmp_path / name, np.random.default_rng(0).integers(0, 256, size[::-1], np.uint8))
        return tmp_path / name

    return write


@pytest.fixture
def text(tmp_path):
    """Writes text or bytes, exactly as given, below the test's folder."""

    def write(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write
