"""The deep preset's starting weights, from the model hub or from a folder. Only safetensors are read."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file

from aamkit.core.errors import OptionError
from aamkit.core.types import PathName
from aamkit.fitters.cascade.deep_layers import ENCODERS, HeatmapLayers

FILE = "model.safetensors"
REPOSITORIES = [encoder.repository for encoder in ENCODERS.values()]
KNOWN = " or ".join(REPOSITORIES)


def pretrained(weights: PathName, outputs: int) -> HeatmapLayers:
    """Layers with so many heatmaps, whose encoder has these weights: a name on the hub, a folder or its file.

    The tensors show the architecture, so that nothing else in the folder is read.
    """
    path = _file(weights)
    try:
        tensors = load_file(path)
    except (OSError, SafetensorError) as error:
        raise OptionError(f"{path} cannot be read as safetensors ({error}): give {FILE} of {KNOWN}") from error
    for architecture, encoder in ENCODERS.items():
        layers = HeatmapLayers(architecture, outputs)
        parts = dict(layers.encoder.named_children())
        own = {name: each.float() for name, each in tensors.items() if name.partition(".")[0] in parts}
        try:
            # The sum of the filters for red, green and blue sees a grey image as they would.
            layers.encoder.load_state_dict(own | {encoder.stem: own[encoder.stem].sum(1, keepdim=True)})
        except (LookupError, RuntimeError):
            continue
        if all(torch.isfinite(each).all() for each in own.values()):
            return layers
    raise OptionError(f"{path} holds no weights that the preset deep can use: give those of {KNOWN}")


def _file(weights: PathName) -> Path:
    path = Path(weights).expanduser()
    if path.is_dir() and not (path / FILE).is_file():
        raise OptionError(f"the folder {weights} has no {FILE}: download that of {KNOWN} into it")
    if path.is_dir() or path.is_file():
        return path / FILE if path.is_dir() else path
    if weights not in REPOSITORIES:
        raise OptionError(f"the weights {weights} are not there: give a folder with {FILE}, or {KNOWN}")
    try:
        return Path(hf_hub_download(str(weights), FILE))
    except Exception as error:  # Each version of the hub's client raises those of another HTTP library.
        raise OptionError(
            f"{weights} cannot be downloaded ({type(error).__name__}): connect to the internet, or put {FILE} from "
            f"https://huggingface.co/{weights} into a folder and give that as --weights"
        ) from error
