import cv2
import numpy as np
import pytest

from aamkit import Labels

FLAG = np.array([(-30, -40), (35, -25), (5, -5), (-30, 0), (-30, 45)], float)


@pytest.fixture(scope="session")
def drawn():
    return draw_figures


def draw_figures(count, outline=FLAG, seed=0, turn=10, mixed=False):
    """A bright figure with a dot on each corner, larger on the first, at random poses."""
    rng, images, shapes = np.random.default_rng(seed), [], []
    for i in range(count):
        move = cv2.getRotationMatrix2D((0, 0), rng.uniform(-turn, turn), rng.uniform(0.9, 1.1))[:, :2]
        points = (outline + rng.normal(0, 1, outline.shape)) * (-1 if mixed and i % 3 == 0 else 1, 1) @ move.T
        points += rng.uniform(75, 85, 2)
        image, fine = rng.integers(40, 60, (160, 160), np.uint8), np.rint(points * 16).astype(np.int32)
        cv2.polylines(image, [fine], True, 160, 3, cv2.LINE_AA, 4)
        for k, point in enumerate(fine.tolist()):
            cv2.circle(image, point, 64 if k else 144, 240, -1, cv2.LINE_AA, 4)
        images.append(image), shapes.append(points)
    return Labels.from_arrays(images, shapes)
