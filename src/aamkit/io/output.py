"""Writing files so that nothing is lost."""

import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from aamkit.core.errors import OutputError
from aamkit.core.types import PathName


@contextmanager
def writing(path: PathName) -> Iterator[None]:
    """Report a failure of the file system as an error about this output."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path} cannot be written ({error.strerror or error}): choose another place") from error


@contextmanager
def atomic(path: PathName) -> Iterator[Path]:
    """A temporary path with the same extension, which becomes `path` if the block ends without an exception.

    Missing folders are made. A link is written through, and a replaced file keeps its permissions.
    """
    with writing(path):
        target = Path(path).resolve()
        if target.exists() and not target.is_file():
            raise OutputError(f"{path} is a folder or a device: name a file to write")
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f".partial-{secrets.token_hex(6)}{Path(path).suffix}")
        try:
            yield temporary
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            with suppress(OSError):
                temporary.unlink()


def check_output(path: PathName, inputs: Iterable[object] = (), force: bool = False) -> None:
    """Refuse an output that is one of the inputs, or that exists already unless `force` is set.

    Inputs that are not paths, such as arrays or None, are passed over. An empty folder may always be written to.
    """
    check_outputs([path], inputs, force)


def check_outputs(paths: Iterable[PathName | None], inputs: Iterable[object] = (), force: bool = False) -> None:
    """`check_output` for many outputs, which must also differ from each other. None is passed over."""
    existing, named = {}, set()
    for path in map(Path, filter(None, paths)):
        with writing(path):
            if (place := path.resolve()) in named:
                raise OutputError(f"{path} is named for two outputs: give each its own name")
            named.add(place)
            if path.exists():
                existing[_identity(path)] = path
            elif not (folder := next(parent for parent in path.absolute().parents if parent.exists())).is_dir():
                raise OutputError(f"{path} cannot be written, since {folder} is a file: choose another place")
    for source in inputs if existing else ():
        with suppress(OSError):
            if isinstance(source, str | Path) and (same := existing.get(_identity(Path(source)))):
                raise OutputError(f"{same} is also an input, and inputs are never replaced: choose another name")
    for path in existing.values():
        if not force and (not path.is_dir() or any(path.iterdir())):
            raise OutputError(f"{path} exists already: choose another name, or replace it with --force")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
