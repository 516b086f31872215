"""Finding the images that a label file names, though it was written on another machine."""

import os
import re
from collections import Counter
from collections.abc import Container, Sequence
from functools import cache
from itertools import dropwhile, islice, takewhile
from pathlib import Path, PurePosixPath

from aamkit.core.errors import LabelError
from aamkit.core.frames import frame_path
from aamkit.core.labels import folded, listed
from aamkit.io.images import SUFFIXES, is_image, is_overlay, walk

MOST_FILES = 1_000_000  # Ends the search if the labels lie in a folder that holds a whole disk.
PROJECT_DEPTH = 2  # DeepLabCut's labels lie this far below the root from which they name their images.
FRAME = re.compile(r"(.+)#([0-9]{1,12})", re.DOTALL)


def locate(wanted: Sequence[tuple[Path, str]], root: Path, chosen: bool, ignored: Container[Path] = ()) -> list[Path]:
    """The file for each image name, given with the folder of its label file.

    A name is tried as it stands, and then by its longest ending that is unique below `root`. With `chosen`, the user
    named that folder, so it comes before the place that the label file gives. An image that is not found keeps a
    path that does not exist. The search passes over the `ignored` files, such as masks, and over aamkit's
    own overlays. Of a frame's name, such as `clip.mp4#120`, the video is looked for.
    """
    frames = [FRAME.fullmatch(name) for _, name in wanted]
    names = [(folder, frame[1] if frame else name) for (folder, name), frame in zip(wanted, frames, strict=True)]
    files = _files(names, root, chosen, ignored, videos={frame[1] for frame in frames if frame})
    found = [frame_path(file, int(frame[2])) if frame else file for file, frame in zip(files, frames, strict=True)]
    # Where there is no such video, the name may be that of a specimen, such as `wing#12` for `wing#12.jpg`.
    lost = [i for i, frame in enumerate(frames) if frame and not os.path.exists(files[i])]  # noqa: PTH110
    for index, file in zip(lost, _files([wanted[i] for i in lost], root, chosen, ignored, set()), strict=True):
        found[index] = file
    return found


def _files(
    wanted: Sequence[tuple[Path, str]], root: Path, chosen: bool, ignored: Container[Path], videos: set[str]
) -> list[Path]:
    suffixes = {PurePosixPath(video).suffix.lower() for video in videos}

    @cache
    def index() -> dict[str, list[Path]]:
        files: dict[str, list[Path]] = {}
        for path in islice(walk(root), MOST_FILES):
            if (path.suffix.lower() in suffixes or is_image(path)) and not (ignored and path.resolve() in ignored):
                # Label Studio stores an upload with underscores for its spaces.
                for key in {folded(path.name), folded(path.stem), _without_accents(path.name), _joined(path.name)}:
                    files.setdefault(key, []).append(path)
        return files

    def search(folder: Path, name: PurePosixPath) -> Path | None:
        keys = [folded(name.name)]
        if re.search("[\udc80-\udcff\ufffd?]", name.name):
            keys.append(_without_accents(name.name))
        if chosen and name.suffix.lower() in SUFFIXES:
            keys.append(folded(name.stem))
        matches = next((index()[key] for key in keys if key in index()), [])
        matches = [path for path in matches if not is_overlay(path) and not _is_namesake(path, folder / name, root)]
        scores = [(_shared_folders(path, folder / name), path.name == name.name) for path in matches]
        top = max(scores, default=None)
        best = [path for path, score in zip(matches, scores, strict=True) if score == top]
        if len(best) > 1:
            raise LabelError(f"the image {name} could be any of {listed(best)}: name the right folder with --images")
        return best[0] if best else None

    exact, guessed, unique = {}, {}, dict.fromkeys(wanted)
    for folder, text in unique:
        name = PurePosixPath(text.replace("\\", "/"))
        places = [folder / name]
        if len(name.parts) > 1 and ".." not in name.parts:
            places += [Path(os.path.normpath(folder / ("../" * up) / name)) for up in range(1, PROJECT_DEPTH + 1)]
        stated = next(filter(os.path.isfile, places), None)
        inside = not name.is_absolute() and ".." not in name.parts
        if chosen and inside and os.path.isfile(root / name):  # noqa: PTH113 - is_file raises on long names
            exact[folder, text] = root / name
        elif stated and (not chosen or stated.resolve().is_relative_to(root.resolve())):
            exact[folder, text] = _tidy(stated)
        elif match := search(folder, name):
            guessed[folder, text] = match
        elif stated:
            exact[folder, text] = _tidy(stated)
    # A file that would serve two different names, as a/1.jpg and b/1.jpg, is not known to be either's.
    pairs = {
        (path, folded(str(folder / text.replace("\\", "/")))) for (folder, text), path in (exact | guessed).items()
    }
    claims = Counter(path for path, _ in pairs)
    # Nor is a file whose folder is the home of a sibling of the stated one, as left/ is to right/.
    homes: dict[Path, set[tuple[str, ...]]] = {}
    for (folder, text), path in (exact | guessed).items():
        if _shared_folders(path, stated_path := folder / text.replace("\\", "/")):
            homes.setdefault(path.parent, set()).add(_folders(stated_path))

    def displaced(path: Path, stated: Path) -> bool:
        rivals = (home for home in homes.get(path.parent, ()) if _differing(home, _folders(stated)) == 1)
        return any(_shared_folders(path, Path(*home, "_")) > _shared_folders(path, stated) for home in rivals)

    found = exact | {
        (folder, text): path
        for (folder, text), path in guessed.items()
        if claims[path] == 1 and not displaced(path, folder / text.replace("\\", "/"))
    }
    return [found.get((f, text)) or _tidy((root if chosen else f) / text.replace("\\", "/")) for f, text in wanted]


def _tidy(path: Path) -> Path:
    """The path without steps up, which would lead elsewhere if they were just struck out after a link."""
    return path.parent.resolve() / path.name if ".." in dropwhile("..".__eq__, path.parts) else path


def _without_accents(name: str) -> str:
    """A name in which every letter beyond ASCII looks the same, as it does after a trip through a legacy code page."""
    return re.sub(r"[^\0-\x7f]", "?", folded(name))


def _joined(name: str) -> str:
    return folded(name).replace(" ", "_")


def _folders(path: Path) -> tuple[str, ...]:
    return tuple(map(folded, Path(os.path.abspath(path)).parent.parts))  # noqa: PTH100 - without steps up


def _differing(first: tuple[str, ...], second: tuple[str, ...]) -> int:
    return sum(a != b for a, b in zip(first, second, strict=True)) if len(first) == len(second) else len(first)


def _shared_folders(path: Path, stated: Path) -> int:
    pairs = zip(reversed(_folders(path)), reversed(_folders(stated)), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _is_namesake(path: Path, stated: Path, root: Path) -> bool:
    """Whether a file lies in a sibling of the stated folder: one that is numbered like it, as day1 is like day2, or
    one that stands beside it where it holds images too."""
    shared = _shared_folders(path, stated)
    own, theirs = path.relative_to(root).parent.parts[::-1], _folders(stated)[::-1]
    if shared >= min(len(own), len(theirs)):
        return False
    if re.sub(r"\d+", "0", folded(own[shared])) == re.sub(r"\d+", "0", theirs[shared]):
        return True
    beside = path.parents[shared + 1] / Path(os.path.abspath(stated)).parents[shared].name  # noqa: PTH100
    return os.path.isdir(beside) and any(is_image(file) and not is_overlay(file) for file in walk(beside))  # noqa: PTH112
