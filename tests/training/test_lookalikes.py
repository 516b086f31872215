from dataclasses import replace

import numpy as np
import pytest

import aamkit
from aamkit import Labels, Negative
from aamkit.shape.procrustes import bounding_box


def real(shared, name):
    return aamkit.read_labels(shared / "data" / name / "train.json")


@pytest.mark.filterwarnings("ignore:too few images")
@pytest.mark.parametrize("count", [3, 10])
def test_what_is_marked_as_not_the_object_is_no_longer_found(drawn, count):
    def barred(label):
        image, (x, y) = label.image.copy(), np.rint(label.points[3]).astype(int)
        image[y + 14 : y + 18, x : x + 40] = 160
        return image

    labels, tests = drawn(count), drawn(6, seed=1)
    negatives = tuple(Negative(barred(each), bounding_box(each.points)) for each in labels[:2])
    plain, taught = (aamkit.train(replace(labels, negatives=each), preset="fast") for each in ((), negatives))
    assert sum(plain.fit(barred(label)).found for label in tests) >= 4
    assert not any(taught.fit(barred(label)).found for label in tests)
    assert all(taught.fit(label.image).found for label in tests)


def test_two_landmarks_on_real_mice_are_not_swapped(shared):
    mice = real(shared, "mice")
    ends = Labels.from_arrays([label.image for label in mice], mice.points[:, [0, 3]])
    model = aamkit.train(ends[:40], preset="fast")
    gaps = np.linalg.norm([model.fit(label.image).points for label in ends[40:]] - ends[40:].points, axis=2)
    assert np.nanmax(gaps) < 15 and np.isnan(gaps).mean() < 0.1


def test_mirrored_chests_are_not_found(shared):
    chests = real(shared, "chests")
    model = aamkit.train(Labels.from_arrays([c.image for c in chests[:20]], chests.points[:20, ::4]), preset="fast")
    images = [aamkit.read_image(label.image) for label in chests[20:36]]
    assert all(model.fit(image).found for image in images)
    assert not any(model.fit(image[:, ::-1]).found for image in images)


def test_a_hindwing_is_no_forewing_but_the_unlabelled_forewing_is(shared):
    butterflies = real(shared, "butterflies")
    model = aamkit.train(butterflies, preset="fast")
    counts = [len(model.find(label.image)) for label in butterflies]
    assert max(counts) == 2 and counts.count(2) >= 28
