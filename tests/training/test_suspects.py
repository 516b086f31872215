import numpy as np

import aamkit
from aamkit.shape.symmetry import pairings


def test_clean_labels_raise_no_alarm(model):
    assert model.summary.suspects == ()


def test_swapped_and_stray_points_are_named(model, heads):
    points = heads.points.copy()
    points[3, [4, 20]] = points[3, [20, 4]]
    points[17, 9] += 0.3 * model.shape.size(points[17]) * np.array([0.6, -0.8])
    partners = pairings(model.shape.mean)[0]
    points[30] = points[30, partners]
    points[8, 5:12] = np.nan
    labels = aamkit.Labels.from_arrays([label.image for label in heads], points, heads.names)
    found = {each.index: each for each in aamkit.train(labels, preset="fast").summary.suspects}

    assert set(found) == {3, 17, 30}
    assert (found[3].reason, found[3].landmarks) == ("swapped", (4, 20))
    assert (found[17].reason, found[17].landmarks) == ("far", (9,))
    assert (found[30].reason, found[30].left_out, found[3].left_out) == ("sides", True, False)
    assert heads.names[9] in found[17].explain(heads.names)
