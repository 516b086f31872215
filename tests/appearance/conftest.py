import numpy as np
import pytest

from aamkit.appearance.example import Example
from aamkit.appearance.pyramid import Pyramid
from aamkit.shape.model import train_shape


@pytest.fixture(scope="session")
def examples(heads):
    pyramids = [Pyramid.of(label.image, colour=True) for label in heads]
    return [
        Example(p, p, label.points, label.present, i, i)
        for i, (p, label) in enumerate(zip(pyramids, heads, strict=True))
    ]


@pytest.fixture(scope="session")
def shape(examples):
    return train_shape(np.array([example.points for example in examples]))
