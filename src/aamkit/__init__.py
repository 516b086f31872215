"""Active Appearance and Active Shape Models: learn, find, fit and track any deformable object.

Names are imported on first use, so that the command starts without waiting for Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aamkit.core.errors import AamkitError as AamkitError
    from aamkit.core.errors import AamkitWarning as AamkitWarning
    from aamkit.core.fit import Fit as Fit
    from aamkit.core.labels import Label as Label
    from aamkit.core.labels import Labels as Labels
    from aamkit.core.labels import Spacing as Spacing
    from aamkit.io.labels import read_labels as read_labels
    from aamkit.io.labels import write_labels as write_labels
    from aamkit.model import Model as Model
    from aamkit.model import load as load
    from aamkit.tracking.crowd import MultiTracker as MultiTracker
    from aamkit.tracking.first_frame import model_from_box as model_from_box
    from aamkit.tracking.first_frame import model_from_frame as model_from_frame
    from aamkit.tracking.state import State as State
    from aamkit.tracking.tracker import Tracker as Tracker
    from aamkit.training.train import train as train
    from aamkit.workflows.evaluation import cross_validate as cross_validate
    from aamkit.workflows.evaluation import evaluate as evaluate
    from aamkit.workflows.images import fit_many as fit_many
    from aamkit.workflows.scores import Evaluation as Evaluation
    from aamkit.workflows.shapes import analyse_shapes as analyse_shapes

_HOMES = {
    "AamkitError": "core.errors",
    "AamkitWarning": "core.errors",
    "Evaluation": "workflows.scores",
    "Fit": "core.fit",
    "Label": "core.labels",
    "Labels": "core.labels",
    "Model": "model",
    "MultiTracker": "tracking.crowd",
    "State": "tracking.state",
    "Spacing": "core.labels",
    "Tracker": "tracking.tracker",
    "analyse_shapes": "workflows.shapes",
    "cross_validate": "workflows.evaluation",
    "evaluate": "workflows.evaluation",
    "fit_many": "workflows.images",
    "load": "model",
    "model_from_box": "tracking.first_frame",
    "model_from_frame": "tracking.first_frame",
    "read_labels": "io.labels",
    "train": "training.train",
    "write_labels": "io.labels",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'aamkit' has no attribute {name!r}")
        return getattr(import_module(f"aamkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
