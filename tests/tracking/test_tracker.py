from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

import aamkit
from aamkit.core.errors import ImageError, OptionError
from aamkit.demo import draw_heads, draw_video
from aamkit.tracking import adaptation
from aamkit.tracking.keyframes import model_from_box, model_from_frame
from aamkit.tracking.memory import Memory
from aamkit.tracking.region import Region
from aamkit.tracking.tracker import MultiTracker

video = cache(draw_video)


def track(model, frames, **options):
    tracker = aamkit.Tracker(model, **options)
    return [tracker.update(getattr(frame, "image", frame)) for frame in frames]


def errors(states, frames):
    """In % of the size."""
    gaps = np.linalg.norm([s.points - f.points for s, f in zip(states, frames, strict=True)], axis=2).mean(1)
    return 100 * gaps / np.ptp(frames[0].points, axis=0).max()


def noisy(image, count):
    rng = np.random.default_rng(0)
    return [(image + rng.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8) for _ in range(count)]


def test_it_finds_the_object_and_follows_it_under_a_swinging_lamp(model):
    frames, trained = video(60, 1, lamp=True), model.to_bytes()
    states = track(model, frames)
    assert {state.status for state in states} == {"tracked"}
    assert errors(states, frames).max() < 1.5
    assert 0 < sum(state.updated for state in states) < 30
    assert not any(state.mask.any() or state.occluded.any() for state in states)
    assert states[-1].time == pytest.approx(59 / 30)
    assert model.to_bytes() == trained


@pytest.mark.parametrize(
    "options",
    [{"method": "asm"}, {"method": "regression"}, {"method": "ftsm"}],
    ids=lambda options: options["method"],
)
def test_every_method_tracks_and_gives_an_adapted_model(options, tmp_path):
    with pytest.warns(aamkit.AamkitWarning):
        model = aamkit.train(draw_heads(5, person=1), preset="fast", **options)
    frames = video(60, 1, lamp=True)[:35]
    tracker = aamkit.Tracker(model, start=frames[0].points)
    assert tracker.adapted() is model
    assert errors([tracker.update(frame.image) for frame in frames], frames).mean() < 3
    tracker.adapted().save(tmp_path / "adapted.aam")
    adapted, last = aamkit.load(tmp_path / "adapted.aam"), frames[-1]

    def unexplained(each):
        return each.appearance.explain(each.appearance.sample(each.pyramid(last.image), last.points).texture)[1].std()

    assert unexplained(adapted) < 0.95 * unexplained(model)
    assert errors([adapted.fit(last.image, start=last.points)], [last]) < 5


def test_the_three_ways_to_adapt(model):
    frames = video(60, 1, lamp=True)[:20]
    frozen, gated, always = (track(model, frames, adapt=adapt) for adapt in (False, True, "always"))
    assert not any(state.updated for state in frozen) and all(state.updated for state in always)
    assert 0 < sum(state.updated for state in gated) < 15


def test_adapting_an_aam_lowers_its_error_and_updates_its_own_basis():
    with pytest.warns(aamkit.AamkitWarning):
        model = aamkit.train(draw_heads(5, person=1), preset="fast", method="aam", texture="intensity")
    frames, x = video(60, 1, lamp=True), np.arange(320)[:, None]
    shaded = [(f.image * (0.6 + 0.4 * np.tanh((x - 60 - 2 * i) / 8))).astype(np.uint8) for i, f in enumerate(frames)]
    tracker = aamkit.Tracker(model, start=frames[0].points)
    adapted, frozen = [tracker.update(f) for f in shaded], track(model, shaded, start=frames[0].points, adapt=False)
    assert errors(adapted, frames).mean() < 0.7 * np.fmin(errors(frozen, frames), 20).mean()
    learned = tracker.adapted()
    for new, old in zip(
        (learned.appearance, *learned.fitter.levels), (model.appearance, *model.fitter.levels), strict=True
    ):
        assert len(new.modes) > len(old.modes) and not np.allclose(new.mean, old.mean)
    texture = learned.appearance.sample(learned.pyramid(shaded[-1]), adapted[-1].points).texture
    left = learned.appearance.explain(texture)[1].std() * adaptation.SETTINGS.contrast
    assert adapted[-1].updated or adapted[-1].reconstruction_error == pytest.approx(left, rel=0.2)


def test_prediction_saves_iterations_and_steadies_the_points(model):
    frames = noisy(video(60, 1, lamp=True)[0].image, 30)
    with_it, without = (track(model, frames, predict=predict)[15:] for predict in (True, False))
    jitter = [np.abs(np.diff([state.points for state in states], axis=0)).mean() for states in (with_it, without)]
    assert jitter[0] < 0.5 * jitter[1] and with_it[-1].iterations < 0.6 * without[-1].iterations
    assert abs(with_it[-1].points - without[-1].points).mean() < 0.3


def test_a_bad_fit_updates_nothing(model):
    frame = video(60, 1, lamp=True)[0]
    region = Region.of(model, frame.image, frame.points, False)
    memory = Memory(model, region, frame.points, True)
    before, flat = memory.online.mixture.copy(), np.zeros(len(region.warp), np.float32)
    rendering = memory.template.reconstruct(flat, flat + 1)
    for shift in (3, 6, 20):
        assert not memory.learn(memory.compare(region, frame.points + shift), vouched=False)[1]
    np.testing.assert_array_equal(memory.online.mixture, before)
    np.testing.assert_array_equal(memory.template.reconstruct(flat, flat + 1), rendering)
    memory.learn(memory.compare(region, frame.points + 0.3), vouched=False)
    assert not np.array_equal(memory.online.mixture, before)


def test_tracking_is_no_worse_than_fitting_each_frame(model):
    frames = video(40, 2, speed=5)
    alone = [model.fit(frame.image, start=frame.points) for frame in frames]
    assert errors(track(model, frames), frames).mean() < 1.1 * errors(alone, frames).mean()


def test_a_change_in_one_part_brings_the_coarser_stages_back(model):
    frame = video(60, 1, lamp=True)[0]
    (x, y), changed = frame.points[-1].astype(int), frame.image.copy()
    changed[y - 8 : y + 8, x - 12 : x + 12] = np.roll(changed[y - 8 : y + 8, x - 12 : x + 12], 4, 0)
    *_, still, moved = track(model, [*noisy(frame.image, 12), changed])
    assert moved.iterations > still.iterations


def test_looks_may_change_gradually_but_not_at_once(model):
    """The head blurs until the model no longer accepts it, or gives way to an empty part of the scene."""
    frame = video(60, 1, lamp=True)[0]
    blurred = [frame.image, *(cv2.GaussianBlur(frame.image, (0, 0), sigma) for sigma in np.linspace(0.5, 9, 25))]
    assert not model.fit(blurred[-1], start=frame.points).found
    assert all(state.found for state in track(model, blurred))
    assert not track(model, [frame.image, frame.image, cv2.resize(frame.image[:60, :60], (320, 256))])[-1].found


def test_a_still_subject_does_not_shake(model):
    states = track(model, noisy(video(60, 1, lamp=True)[0].image, 50))
    assert np.linalg.norm(np.diff([state.points for state in states[15:]], axis=0), axis=2).mean() < 0.03


def test_quick_motion_and_dropped_frames(model):
    frames = video(40, 2, speed=5)
    frames, tracker = [frames[i] for i in range(40) if i % 7 != 3], aamkit.Tracker(model)
    assert errors([tracker.update(frame.image, frame.time) for frame in frames], frames).max() < 2


@pytest.mark.parametrize("grey", [False, True])
def test_an_occluder_is_masked_on_the_face_and_beyond(model, grey):
    frames = video(110, 2, occluder=True)
    states = track(model, [cv2.cvtColor(f.image, cv2.COLOR_RGB2GRAY) if grey else f.image for f in frames])
    assert errors(states, frames).max() < 3
    assert not any(state.updated for state in states if state.status == "occluded")
    assert states[-1].status == "tracked"
    said, real = np.array([s.occluded for s in states]), np.array([f.occluded for f in frames])
    assert 2 * (said & real).sum() / (said.sum() + real.sum()) > 0.8
    pairs = [(s.mask, f.mask) for s, f in zip(states, frames, strict=True) if f.occluded.sum() > 5]
    said, real = np.swapaxes(pairs, 0, 1)
    assert (said & real).sum() / (said | real).sum() > 0.7


def test_a_still_occluder_is_not_learned(model):
    frames = video(110, 2, occluder=True)[:58]
    state = track(model, [*frames, *noisy(frames[-1].image, 90)])[-1]
    assert state.status == "occluded" and state.occluded[frames[-1].occluded].mean() > 0.8


@pytest.mark.parametrize("grey", [0, 90, 230])
def test_a_plain_card_that_appears_at_once_is_an_occluder(model, grey):
    frames = video(60, 1, lamp=True)[:16]
    images = [cv2.cvtColor(frame.image, cv2.COLOR_RGB2GRAY) for frame in frames]
    top = int(frames[10].points[:, 1].mean()) + 12
    for image in images[10:14]:
        image[top:] = grey
    states = track(model, images)
    assert [state.status for state in (*states[9:14], states[-1])] == ["tracked", *["occluded"] * 4, "tracked"]
    assert (states[13].occluded == (frames[13].points[:, 1] > top)).mean() > 0.85
    assert errors(states, frames).max() < 7 and errors(states, frames)[13] < 3


def test_a_shadow_is_not_an_occluder(model):
    frames, x = video(60, 1, lamp=True), np.arange(320)[:, None]
    shaded = [(f.image * (0.7 + 0.3 * np.tanh((x - 5 * i) / 4))).astype(np.uint8) for i, f in enumerate(frames)]
    states = track(model, shaded)
    assert np.mean([state.status == "tracked" for state in states]) > 0.95
    assert errors(states, frames).mean() < 1.5


def test_a_subject_that_leaves_is_lost_and_found_again(model):
    frames = video(70, 3, leave=True)
    states = track(model, frames)
    gone = [state for state, frame in zip(states, frames, strict=True) if frame.inside == 0]
    assert gone and all(s.status == "lost" and not s.found and np.isnan(s.points).all() for s in gone)
    assert not any(state.occluded.any() or state.mask.any() for state in gone)
    assert errors(states, frames)[[frame.inside == 1 for frame in frames]].max() < 2


def test_blank_frames_cuts_and_other_sizes(model):
    one, other = video(60, 1, lamp=True)[0], video(40, 2, speed=5)[9]
    blank, big = np.zeros((256, 320), np.uint8), cv2.resize(one.image, None, fx=2, fy=2)
    states = track(model, [blank, one, one, blank, one, other, other, blank[:1, :1], big, big])
    assert [state.found for state in states] == [False, True, True, False, True, True, True, False, True, True]
    assert errors(states[6:7], [other]) < 2 and abs(states[-1].points / 2 - one.points).mean() < 1.5
    assert states[-1].mask.shape == big.shape[:2]


def test_frames_may_be_of_any_depth_and_are_not_kept(model):
    frames = video(110, 2, occluder=True)[30:60]
    plain, tracker, buffer = track(model, frames)[-1], aamkit.Tracker(model), np.empty_like(frames[0].image)
    for frame in frames:
        buffer[:] = frame.image
        state = tracker.update(buffer)
    buffer[:] = 0
    np.testing.assert_array_equal(state.mask, plain.mask)
    deep = track(model, [np.asfortranarray(frame.image.astype(np.uint16) * 257) for frame in frames])[-1]
    np.testing.assert_allclose(deep.points, plain.points, atol=0.05)


def test_a_mirrored_object_is_followed_and_masked(model):
    frames = video(110, 2, occluder=True)[:60]
    start = frames[0].points * (-1, 1) + (319, 0)
    state = track(replace(model, mirror=True), [frame.image[:, ::-1] for frame in frames], start=start)[-1]
    assert state.mirrored and abs(state.points * (-1, 1) + (319, 0) - frames[-1].points).mean() < 2
    assert state.mask[:, ::-1][frames[-1].mask].mean() > 0.6


def test_a_scrap_of_background_does_not_bring_a_lost_subject_back(model):
    frames = video(120, 1, leave=True)[:65]
    states = track(model, frames)
    assert {state.status for state, frame in zip(states, frames, strict=True) if frame.inside == 0} == {"lost"}


def test_one_labelled_frame_or_a_box_is_enough():
    frames = video(60, 1, lamp=True)
    model = model_from_frame(frames[0].image, frames[0].points, preset="fast")
    states = track(model, frames, start=frames[0].points)
    assert errors(states, frames).mean() < 2.5 and {state.status for state in states} == {"tracked"}
    model, mesh = model_from_box(frames[0].image, (120, 80, 80, 100))
    moves = [cv2.getRotationMatrix2D((160, 128), i, 1 + i / 200) + np.array([0, 0, i]) for i in range(40)]
    states = track(model, [cv2.warpAffine(frames[0].image, move, (320, 256)) for move in moves], start=mesh)
    assert abs(states[-1].points - (mesh @ moves[-1][:, :2].T + moves[-1][:, 2])).max() < 1.5


def test_a_head_that_turns_in_a_loose_box_is_not_taken_to_be_hidden():
    frames = video(45, 0)
    model, mesh = model_from_box(frames[0].image, (67, 36, 186, 177))
    states = track(model, frames, start=mesh)
    assert np.mean([state.status == "tracked" for state in states]) > 0.9


@pytest.mark.parametrize("count", [None, 2])
def test_several_objects_keep_their_identities(model, count):
    pairs = list(zip(video(70, 1, lamp=True), video(70, 3, leave=True), strict=True))
    tracker, seen = MultiTracker(model, count), [set(), set()]
    for left, right in pairs:
        states = tracker.update(np.hstack([left.image, right.image]))
        assert right.inside or len(states) == 1
        for state in states:
            seen[int(state.points[:, 0].mean() > 320)].add(state.identity)
    assert len(states) == 2 and sorted(map(list, seen)) == [[0], [1]]


def test_bad_arguments_are_named(model):
    image = video(60, 1, lamp=True)[0].image
    for wrong in ({"adapt": "yes"}, {"start": np.zeros((3, 2))}):
        with pytest.raises(OptionError, match=next(iter(wrong))):
            aamkit.Tracker(model, **wrong)
    with pytest.raises(OptionError, match="not a model"):
        aamkit.Tracker("heads.aam")
    with pytest.raises(OptionError, match="320 x 256"):
        model_from_box(image, (300, 10, 50, 50))
    tracker = aamkit.Tracker(model)
    assert tracker.update(image, 5.0).found and tracker.update(image, 5.0).found
    for time in (1.0, np.nan):
        with pytest.raises(OptionError, match="time"):
            tracker.update(image, time)
    with pytest.raises(ImageError):
        tracker.update(np.zeros(5))
    with pytest.raises(aamkit.AamkitError):
        tracker.update(None)
    assert tracker.update(image).found
