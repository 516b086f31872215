from dataclasses import replace

import numpy as np
import pytest

from aamkit.shape.structure import train_structure
from aamkit.tracking.state import State


@pytest.fixture(scope="package")
def solid_model(model, heads):
    return replace(model, structure=train_structure(heads.points))


@pytest.fixture
def state_of(solid_model):
    """Makes a tracker's state from true points and a true mask."""

    def state_of(points, mask=None, frame_shape=(256, 256), **changes):
        pose, points3d = solid_model.structure.locate(points)
        state = State(
            *(points, np.ones(len(points)), np.ones(len(points)), 1.0, True, False, pose, points3d),
            status="tracked",
            occluded=np.zeros(len(points), bool),
            time=0.0,
            frame_shape=frame_shape,
            make_mask=None if mask is None else lambda: mask,
        )
        return replace(state, **changes)

    return state_of
