import cv2
import numpy as np
import pytest

from aamkit.core.errors import OptionError
from aamkit.tracking.picking import pick_frames


def wanderer(count, spread):
    """A body that wanders about, and spreads a wing in a few frames."""
    frames = []
    for k in range(count):
        frame, x, y = np.full((120, 160), 30, np.uint8), 30 + k, 60 + int(20 * np.sin(k / 9))
        cv2.ellipse(frame, (x, y), (16, 7), 0, 0, 360, 200, -1)
        if k in spread:
            cv2.line(frame, (x, y), (x - 8, y - 18), 160, 3)
        frames.append(frame)
    return frames


def test_a_rare_pose_is_picked_before_other_places():
    picked = pick_frames(wanderer(100, {41, 42}), 3)
    assert len(set(picked)) == 3 and len({41, 42} & set(picked)) == 1


def test_what_is_labelled_is_not_picked_again():
    assert not {41, 42} & set(pick_frames(wanderer(100, {41, 42}), 2, labelled=[41]))


def test_frames_that_are_all_alike_are_picked_far_apart():
    frames = [np.zeros((5, 300), np.uint8)] * 21
    assert sorted(pick_frames(frames, 3)) == [0, 10, 20]
    assert sorted(pick_frames(frames[:2], 5)) == [0, 1] and pick_frames([], 3) == []
    with pytest.raises(OptionError, match="1 or more"):
        pick_frames(frames, 0)
