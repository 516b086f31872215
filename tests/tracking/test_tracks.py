from functools import cache

import cv2
import numpy as np
import pytest

import aamkit
from aamkit.core.errors import LabelError, OptionError
from aamkit.demo import draw_video
from aamkit.kernels.kalman import smooth
from aamkit.tracking.lookahead import SETTINGS, LookAhead
from aamkit.tracking.source import frames_of

video = cache(draw_video)


def images(frames):
    return [frame.image for frame in frames]


def error(points, frames):
    """For each frame, in % of the size."""
    return (
        100
        * np.linalg.norm(points - [f.points for f in frames], axis=2).mean(1)
        / np.ptp(frames[0].points, axis=0).max()
    )


def two_heads(places):
    """Two people on one canvas, at these x in each frame, and their points. The second is in front."""
    people, frames, points = [video(1, seed)[0] for seed in (1, 3)], [], []
    for xs in places:
        canvas = np.full((256, 720, 3), 90, np.uint8)
        for person, x in zip(people, xs, strict=True):
            if x is not None:
                canvas[:, x + 85 : x + 235] = person.image[:, 85:235]
        frames.append(canvas)
        points.append(
            [np.add(person.points, (np.nan if x is None else x, 0)) for person, x in zip(people, xs, strict=True)]
        )
    return frames, np.array(points)


def test_a_recording_gives_arrays_with_nothing_where_the_object_is_away(model):
    frames = video(70, 3, leave=True)
    tracks, inside = aamkit.track(model, images(frames)), np.array([frame.inside for frame in frames])
    assert tracks.points.shape == (70, 1, len(model.names), 2) and tracks.frames.tolist() == list(range(70))
    assert set(tracks.status[inside == 0, 0]) == {"lost"} and np.isnan(tracks.points[inside == 0]).all()
    assert not tracks.likelihood[inside == 0].any() and tracks.likelihood[inside == 1].mean() > 0.8
    assert error(tracks.points[:, 0], frames)[inside == 1].max() < 2


def test_an_object_is_tracked_back_from_where_it_was_first_found(model):
    """It starts too far turned for a search."""
    frame = video(60, 1, lamp=True)[0]
    turns = [cv2.getRotationMatrix2D((160, 128), degrees, 1) for degrees in range(100, -1, -4)]
    frames = [cv2.warpAffine(frame.image, turn, (320, 256)) for turn in turns]
    assert not aamkit.Tracker(model).update(frames[0]).found
    first = aamkit.track(model, frames).points[0, 0]
    assert abs(first - (frame.points @ turns[0][:, :2].T + turns[0][:, 2])).mean() < 2


def test_keyframes_come_back_unchanged_and_correct_both_ways(model):
    frames = video(60, 1, lamp=True)[:30]
    labelled = np.add(frames[15].points, (1.5, 0))
    labelled[3] = np.nan
    plain, keyed = (aamkit.track(model, images(frames), keyframes=keys) for keys in (None, {15: labelled}))
    known = ~np.isnan(labelled[:, 0])
    np.testing.assert_array_equal(keyed.points[15, 0, known], labelled[known])
    assert (keyed.likelihood[15, 0, known] == 1).all() and abs(keyed.points[15, 0, 3] - frames[15].points[3]).max() < 4
    shift = (keyed.points - plain.points)[:, 0, :, 0].mean(1)
    assert min(shift[13], shift[17]) > 0.7 and abs(shift[0]) < 0.2


def test_a_keyframe_says_which_object_is_meant(model):
    frames, points = two_heads([(0, 350)] * 12)
    for meant in (0, 1):
        tracks = aamkit.track(model, frames, keyframes={8: points[8, meant]})
        assert abs(tracks.points[:, 0] - points[:, meant]).mean((1, 2)).max() < 3
    tracks = aamkit.track(model, frames, keyframes={8: points[8, ::-1]})
    assert abs(tracks.points - points[:, ::-1]).mean((1, 2, 3)).max() < 3


def test_objects_that_cross_keep_their_identities_and_never_share_a_head(model):
    frames, points = two_heads([(60 + 5 * t, 300 - 5 * t) for t in range(50)])
    tracks = aamkit.track(model, frames, count=2, keyframes={0: points[0]})
    assert abs(tracks.points[-1] - points[-1]).mean() < 3
    middles = tracks.points[:, :, :, 0].mean(2)
    assert (abs(middles[:, 0] - middles[:, 1])[(tracks.status == "tracked").all(1)] > 25).all()


def test_an_exchange_is_mended_by_looks(model):
    frames, _ = two_heads([(0, 350)] * 40 + [(None, None)] + [(0, 350)] * 23)
    window, results = LookAhead(aamkit.MultiTracker(model, 2)), []
    for frame in frames_of(frames * 2):
        results += window.push(frame)
        if frame.index == 64 + 40:
            window.tracker.exchange(0, 1)
    results += window.flush()
    assert len({states[0].points[:, 0].mean() > 300 for _, states in results if states}) == 1


def test_a_grey_recording_is_not_decoded_in_colour(model):
    grey, decoded = cv2.cvtColor(video(60, 1, lamp=True)[0].image, cv2.COLOR_RGB2GRAY), []
    frames = [aamkit.Frame(i, i / 30, grey, lambda i=i: decoded.append(i) or np.dstack([grey] * 3)) for i in range(9)]
    assert set(aamkit.track(model, frames).status.ravel()) == {"tracked"} and decoded == [0]


def test_rows_come_out_as_it_goes(model):
    window, frame = LookAhead(aamkit.MultiTracker(model, 1)), video(60, 1, lamp=True)[0].image
    done = np.cumsum([len(window.push(each)) for each in frames_of([frame] * 100)])
    assert (np.arange(100) - done).max() < SETTINGS.frames and done[-1] + len(window.flush()) == 100


def test_smoothing_mends_a_doubtful_jump_and_keeps_a_sure_one():
    points, weights = np.zeros((20, 3, 2)), np.full((20, 3), 1.5)
    points[10:12, :2], weights[10:12, 0] = 20, 1e-3
    points[:, 2, 0], points[5:15, 2], weights[5:15, 2] = np.arange(20), 0, 1e-6
    paths = smooth(points, weights, 0.3, 8)
    assert abs(paths[:, 0]).max() < 1 and abs(paths[:, 1] - points[:, 1]).max() < 0.3
    np.testing.assert_allclose(paths[2:18, 2, 0], np.arange(2, 18), atol=0.1)


def test_the_table_of_tracks_and_a_range_of_frames(model, tmp_path):
    tracks = aamkit.track(model, images(video(60, 1, lamp=True)), frames=range(5, 9))
    tracks.write(tmp_path / "own.csv")
    tracks.write(tmp_path / "dlc.csv", "dlc")
    assert [line.split(",")[0] for line in (tmp_path / "own.csv").read_text().split()] == ["frame", *"5678"]
    table = np.loadtxt(tmp_path / "dlc.csv", delimiter=",", skiprows=3)[:, 1:].reshape(4, -1, 3)
    np.testing.assert_allclose(table, np.dstack([tracks.points[:, 0], tracks.likelihood[:, 0]]), atol=1e-3)


def test_mistakes_are_named(model):
    frames = video(60, 1, lamp=True)[:3]
    points = frames[0].points
    for options, message in (
        ({"keyframes": {0: points[:5]}}, "pairs of x and y"),
        ({"keyframes": {0.5: points}}, "frame numbers"),
        ({"keyframes": {3: points}}, "frames 0 to 2"),
        ({"keyframes": {0: [points, points + 9]}, "count": 1}, "2 objects"),
        ({"frames": range(7, 9)}, "no frames from 7"),
    ):
        with pytest.raises((OptionError, LabelError), match=message):
            aamkit.track(model, images(frames), **options)
    with pytest.raises(OptionError, match="a model, or keyframes"):
        aamkit.track(None, images(frames))


def test_one_frame_teaches_an_outline_to_shut_and_to_open_wide():
    """A disc with spots, and a dark slit whose outline has eight points."""
    rng, turns = np.random.default_rng(0), np.exp(2j * np.pi * np.arange(8) / 8)
    skin = cv2.GaussianBlur(rng.normal(160, 120, (160, 160)), (0, 0), 3).clip(90, 255).astype(np.uint8)

    def draw(gap):
        image = cv2.ellipse(skin.copy(), (640, 640), (160, round(8 * gap)), 0, 0, 360, 30, -1, cv2.LINE_AA, 3)
        rim = 80 + 80j + 55 * turns[[0, 3, 6, 1, 5]]
        z = np.append(rim, 80 + 80j + 20 * turns.real + 1j * gap * turns.imag)
        return image, np.column_stack([z.real, z.imag])

    gaps = 6 + 5 * np.sin(np.arange(30) / 3)
    frames, points = zip(*map(draw, gaps), strict=True)
    tracks = aamkit.track(None, frames, keyframes={0: points[0]})
    assert set(tracks.status.ravel()) == {"tracked"}
    assert abs((tracks.points[:, 0, 7, 1] - tracks.points[:, 0, 11, 1]) / 2 - gaps).mean() < 1.2
