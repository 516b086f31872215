"""Opening a project, and serving its page."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from aamkit.core.errors import OptionError
from aamkit.core.labels import Labels, listed
from aamkit.io.output import locked
from aamkit.labelling.labelfile import LabelFile
from aamkit.labelling.project import Project
from aamkit.labelling.routes import routes
from aamkit.labelling.server import serving
from aamkit.labelling.session import Session
from aamkit.model import Model


@contextmanager
def labelling(
    file: LabelFile, sources: Sequence[Path] = (), model: Model | None = None, names: Sequence[str] = (), port: int = 0
) -> Iterator[tuple[Session, str]]:
    """The open project and the address of its page. On leaving, the label file is brought up to date.

    Args:
        file: The labels, which need not exist yet.
        sources: Images, videos, folders of them, and other label files to start from.
        model: Makes the proposals until the project's own does better, and gives a new project its landmarks.
        names: The landmarks of a new project.
        port: Any free one by default.
    """
    if names and model:
        raise OptionError("a model has its own landmarks: leave out --names")
    if names and (len(names) < 2 or not all(names)):
        raise OptionError("--names needs two names or more, with commas between: such as nose,left_ear,right_ear")
    landmarks = Labels((), model.names, model.edges, model.curves) if model else Labels((), tuple(names))
    with ExitStack() as stack:
        stack.enter_context(locked(file.path))
        project = stack.enter_context(closing(Project(file, sources, landmarks if landmarks.names else None)))
        if names and not set(names) & set(known := project.store.notes.schema.names):
            raise OptionError(f"{file.path} has other landmarks ({listed(known)}): leave out --names")
        session = stack.enter_context(closing(Session(project, model)))
        yield session, stack.enter_context(serving(routes(session), "index.html", port))
