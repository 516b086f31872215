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
    output = Path(path)
    with writing(path):
        if not output.exists():
            folder = next(parent for parent in output.absolute().parents if parent.exists())
            if not folder.is_dir():
                raise OutputError(f"{path} cannot be written, since {folder} is a file: choose another place")
            return
        for source in inputs:
            if isinstance(source, str | Path) and Path(source).exists() and output.samefile(source):
                raise OutputError(f"{path} is also an input, and inputs are never replaced: choose another name")
        if not force and (not output.is_dir() or any(output.iterdir())):
            raise OutputError(f"{path} exists already: choose another name, or replace it with --force")
