"""Finding the images that a label file names, though it was written on another machine."""

import os
import re
from collections import Counter
from collections.abc import Container, Sequence
from functools import cache
from itertools import dropwhile, islice, takewhile
from pathlib import Path, PurePosixPath

from aamkit.core.errors import LabelError
from aamkit.core.labels import folded, listed
from aamkit.io.images import SUFFIXES, is_image, walk

MOST_FILES = 1_000_000  # Ends the search if the labels lie in a folder that holds a whole disk.
PROJECT_DEPTH = 2  # DeepLabCut's labels lie this far below the root from which they name their images.


def locate(wanted: Sequence[tuple[Path, str]], root: Path, chosen: bool, ignored: Container[Path] = ()) -> list[Path]:
    """The file for each image name, given with the folder of its label file.

    A name is tried as it stands, and then by its longest ending that is unique below `root`. With `chosen`, the user
    named that folder, so it comes before the place that the label file gives. An image that is not found keeps a
    path that does not exist. The search passes over the `ignored` files, such as masks.
    """

    @cache
    def index() -> dict[str, list[Path]]:
        files: dict[str, list[Path]] = {}
        for path in islice(walk(root), MOST_FILES):
            if is_image(path) and not (ignored and path.resolve() in ignored):
                for key in {folded(path.name), folded(path.stem), _without_accents(path.name)}:
                    files.setdefault(key, []).append(path)
        return files

    def search(folder: Path, name: PurePosixPath) -> Path | None:
        keys = [folded(name.name)]
        if re.search("[\udc80-\udcff\ufffd?]", name.name):
            keys.append(_without_accents(name.name))
        if chosen and name.suffix.lower() in SUFFIXES:
            keys.append(folded(name.stem))
        matches = next((index()[key] for key in keys if key in index()), [])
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
    found = exact | {(f, text): path for (f, text), path in guessed.items() if claims[path] == 1}
    return [found.get((f, text)) or _tidy((root if chosen else f) / text.replace("\\", "/")) for f, text in wanted]


def _tidy(path: Path) -> Path:
    """The path without steps up, which would lead elsewhere if they were just struck out after a link."""
    return path.parent.resolve() / path.name if ".." in dropwhile("..".__eq__, path.parts) else path


def _without_accents(name: str) -> str:
    """A name in which every letter beyond ASCII looks the same, as it does after a trip through a legacy code page."""
    return re.sub(r"[^\0-\x7f]", "?", folded(name))


def _shared_folders(path: Path, stated: Path) -> int:
    pairs = zip(reversed(path.absolute().parent.parts), reversed(stated.absolute().parent.parts), strict=False)
    return len(list(takewhile(lambda pair: folded(pair[0]) == folded(pair[1]), pairs)))
