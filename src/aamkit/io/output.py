"""Writing files so that nothing is lost."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from aamkit.core.errors import OutputError
from aamkit.core.frames import stored_file
from aamkit.core.types import PathName

LOCK_SUFFIX = ".aamkit-lock"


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


@contextmanager
def appending(path: PathName) -> Iterator[Callable[[str], None]]:
    """A function that adds text to a file as UTF-8 and hands it to the system at once, either whole or not at all."""
    with writing(path):
        file = Path(path).open("ab", buffering=0)  # noqa: SIM115 - the caller's errors are not errors of writing

    def append(text: str) -> None:
        rest, end = text.encode("utf-8", "surrogateescape"), file.tell()
        with writing(path):
            try:
                while rest:
                    rest = rest[file.write(rest) :]
            except BaseException:
                file.truncate(file.seek(end))
                raise

    with file:
        yield append


@contextmanager
def locked(*paths: PathName | None) -> Iterator[None]:
    """Keep other runs from these outputs, or refuse if one has them. None is passed over.

    Take the locks once, before checking whether the outputs exist. The system frees those of a run that is killed.
    """
    with ExitStack() as stack:
        for target, path in {Path(path).resolve(): path for path in paths if path}.items():
            stack.enter_context(_lock(target, path))
        yield


@contextmanager
def _lock(target: Path, name: PathName) -> Iterator[None]:
    from filelock import FileLock, Timeout

    marker = target.parent / f".{target.name}{LOCK_SUFFIX}"
    lock = FileLock(marker, timeout=0, thread_local=False)
    with writing(name):
        new_folders = [folder for folder in marker.parents if not folder.exists()]
    try:
        lock.acquire()
    except Timeout:
        raise OutputError(f"{name} is being written by another run: wait for it, or choose another name") from None
    except (OSError, NotImplementedError):  # A place that cannot be written is reported by whatever writes there.
        pass
    try:
        yield
    finally:
        if lock.is_locked:
            with suppress(OSError):  # While it is still held, so that it is never the next run's.
                marker.unlink()
            lock.release()
        with suppress(OSError):
            for folder in new_folders:
                folder.rmdir()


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
            if isinstance(source, str | Path) and (same := existing.get(_identity(stored_file(source)))):
                raise OutputError(f"{same} is also an input, and inputs are never replaced: choose another name")
    for path in existing.values():
        if not force and (not path.is_dir() or any(inner.suffix != LOCK_SUFFIX for inner in path.iterdir())):
            raise OutputError(f"{path} exists already: choose another name, or replace it with --force")


def relative_path(path: Path, folder: Path) -> str:
    """One absolute path from another, with forward slashes; or in full, if it lies on another Windows drive."""
    return Path(os.path.relpath(path, folder) if path.drive.lower() == folder.drive.lower() else path).as_posix()


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
