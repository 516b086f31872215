"""SLEAP's .slp, through sleap-io, which is an extra."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from aamkit.core.errors import AamkitWarning, LabelError
from aamkit.core.frames import frame_reference
from aamkit.core.labels import Label, Labels, listed
from aamkit.core.limits import MAX_EMBEDDED_PIXELS, check_limit
from aamkit.io.images import is_image
from aamkit.io.labels.records import Files, Reading, Record, as_points, image_path, kept, known_size, per_image
from aamkit.io.labels.source import Source


def read(source: Source) -> Reading:
    """The instances that a person placed or, if there are none at all, the predicted ones."""
    sleap = _sleap()
    try:
        project = sleap.load_slp(str(source.path.absolute()), open_videos=False)
    except OSError as error:
        raise LabelError("it is damaged, or not a file of SLEAP's: save it again") from error
    manual = any(frame.user_instances for frame in project)
    if manual and (count := sum(len(frame.unused_predictions) for frame in project)):
        message = f"{source.path}: {count} predicted instances are left out, and those placed by hand are read"
        warnings.warn(message, AamkitWarning, stacklevel=2)
    chosen = [(frame, frame.user_instances if manual else frame.instances) for frame in project]
    skeletons = {tuple(each.skeleton.node_names): each.skeleton for _, instances in chosen for each in instances}
    if len(skeletons) > 1:
        raise LabelError(f"it has several skeletons ({listed(s.name for s in skeletons.values())}): keep one in a file")
    skeleton = next(iter([*skeletons.values(), *project.skeletons]), sleap.Skeleton())
    extra = {"sleap": {"symmetries": skeleton.symmetry_names, "skeleton": skeleton.name}}
    found, embedded = [], 0
    for frame, instances in (pair for pair in chosen if pair[1] or not pair[0].instances):
        name, number, pixels = frame.video.filename, int(frame.frame_idx), None
        if isinstance(name, str) and Path(name).absolute() == source.path.absolute():
            embedded += int(np.prod(frame.video.shape[1:3]))
            check_limit(embedded, MAX_EMBEDDED_PIXELS, "the number of pixels in its frames", "save it without them")
            if not frame.video.is_open:
                frame.video.open()
            pixels = frame.video[number].squeeze()
        if isinstance(name, list):
            image = str(name[number])
        else:
            still = not number and is_image(Path(name)) and (frame.video.shape or [1])[0] == 1
            image = name if still else f"{name}#{number}"
        where = f"frame {number}"
        found += [Record(image, where, extra=extra, pixels=pixels, **_fields(each)) for each in instances]
        found += [Record(image, where, extra=extra, pixels=pixels)] * (not instances)
    return Reading(found, skeleton.node_names, skeleton.edge_inds)


def write(labels: Labels, path: Path) -> Files:
    """Labels that have likelihoods become predictions. Images of one size are the frames of one of SLEAP's videos."""
    sleap = _sleap()
    edges = [(labels.names[a], labels.names[b]) for a, b in labels.edges]
    pairs = [pair for pair in kept(labels, "sleap", "symmetries", ()) if set(pair) <= set(labels.names)]
    skeleton = sleap.Skeleton(list(labels.names), name=kept(labels, "sleap", "skeleton") or "Skeleton-0")
    skeleton.add_edges(edges)
    skeleton.add_symmetries(pairs)
    tracks = {name: sleap.Track(name) for name in dict.fromkeys(label.individual for label in labels) if name}
    videos: dict[object, list[tuple[Path, int, list[Label]]]] = {}
    for every, objects in per_image(labels):
        file, number = frame_reference(image_path(every[0])) or (image_path(every[0]), -1)
        key = (file if number >= 0 else None, known_size(every[0]))
        videos.setdefault(key, []).append((file.absolute(), number, [each for each in objects if not each.empty]))
    frames = []
    for members in videos.values():
        names, stills = [file.as_posix() for file, _, _ in members], members[0][1] < 0
        video = sleap.Video(names if stills else names[0], open_backend=all(file.is_file() for file, _, _ in members))
        for index, (_, number, objects) in enumerate(members):
            instances = [_instance(label, skeleton, tracks.get(label.individual or "")) for label in objects]
            frames.append(sleap.LabeledFrame(video, index if stills else number, instances))
    with tempfile.TemporaryDirectory() as folder:
        temporary = Path(folder, "labels.slp")
        sleap.save_slp(sleap.Labels(frames, skeletons=[skeleton]), str(temporary), verbose=False)
        return {path: temporary.read_bytes()}


def _sleap() -> Any:
    try:
        import sleap_io
    except ImportError:
        raise LabelError("SLEAP's files need sleap-io: pip install 'aamkit[sleap]'") from None
    return sleap_io


def _fields(instance: Any) -> dict[str, Any]:
    predicted = "score" in instance.points.dtype.names
    return {
        "points": as_points(instance.numpy().tolist()),
        "likelihood": np.array(instance.points["score"], float).clip(0, 1) if predicted else None,
        "individual": instance.track.name if instance.track else None,
    }


def _instance(label: Label, skeleton: Any, track: Any) -> Any:
    if label.likelihood is None:
        return _sleap().Instance.from_numpy(label.points, skeleton=skeleton, track=track)
    scores = np.nan_to_num(label.likelihood, nan=1)
    score = float(label.extra.get("score", scores[label.present].mean()))
    return _sleap().PredictedInstance.from_numpy(label.points, skeleton, point_scores=scores, score=score, track=track)
