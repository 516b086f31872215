"""The deep preset. The tests that are marked need the extra, and fetch ResNet-18 from the model hub."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

import aamkit
from aamkit.cli import main
from aamkit.core.errors import ModelError, OptionError
from aamkit.demo.project import write_heads
from aamkit.demo.video import draw_video
from aamkit.fitters.cascade.deep import DeepNetwork
from aamkit.fitters.cascade.region import Region
from aamkit.fitters.cascade.settings import PRESETS, DeepSettings
from aamkit.fitters.loop import Context, Estimate
from aamkit.io import modelfile
from aamkit.shape.model import NO_VOTES

deep = pytest.mark.deep
REGION = Region((0.0, 0.0), 0.1, 8, 12)


def small(crops):
    return replace(PRESETS["fast"], wide=DeepSettings(crops=crops, cells=256))


def unpacked(data):
    metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
    return json.loads(metadata["aamkit"])["model"], safetensors.numpy.load(data)


def network_file(architecture):
    region, _ = unpacked(modelfile.to_bytes(REGION))
    tree = {"kind": "deep heatmap network", "version": 1, "parts": {"region": region}, "arrays": {"prior": "prior"}}
    tree["settings"] = {"architecture": architecture, "names": [], "weights": []}
    return modelfile.pack(tree, {"prior": np.zeros((3, 8, 12), np.float32)})


@pytest.fixture
def without_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "aamkit.fitters.cascade.deep_layers", raising=False)
    monkeypatch.setitem(sys.modules, "timm", None)


def test_without_the_extra_training_says_at_once_what_to_install(heads, without_extra):
    with pytest.raises(OptionError, match=r"pip install 'aamkit\[deep\]'"):
        aamkit.train(heads, preset="deep", progress=lambda *_: pytest.fail("it began"))


def test_without_the_extra_loading_says_what_to_install(without_extra):
    with pytest.raises(ModelError, match=r"^rats.aam cannot be used here.*pip install 'aamkit\[deep\]'$"):
        modelfile.from_bytes(DeepNetwork, network_file("resnet18"), "rats.aam")


@pytest.mark.parametrize(
    "name", ["hf-hub:someone/something", "local-dir:.", "resnet18.a1_in1k", "vit_huge_patch14_224"]
)
def test_a_file_cannot_name_another_architecture(name, without_extra):
    with pytest.raises(ModelError, match="architecture is of the wrong type"):
        modelfile.from_bytes(DeepNetwork, network_file(name), "rats.aam")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "deep", "method": "asm"}, "deep does not apply to the method asm"),
        ({"weights": "folder", "method": "aam"}, "weights does not apply to the method aam"),
        ({"weights": "folder"}, "weights apply to the preset deep"),
        ({"preset": "deep", "weights": 3}, "weights cannot be 3"),
    ],
)
def test_options_that_do_not_go_together_are_refused(heads, options, message):
    with pytest.raises(OptionError, match=message):
        aamkit.train(heads, **options)


def test_other_models_do_not_import_pytorch():
    code = "import sys, aamkit; aamkit.train, aamkit.load; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.fixture(scope="module")
def trained(heads):
    shares = []
    model = aamkit.train(heads[:24], preset="deep", settings=small(800), progress=lambda _, done: shares.append(done))
    return model, shares


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Untrained weights of the smaller encoder."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("weights")
    save_file(timm.create_model("mobilenetv3_small_100").state_dict(), path / "model.safetensors")
    return path


@pytest.fixture
def without_hub(monkeypatch):
    def refuse(*_):
        raise ConnectionError

    monkeypatch.setattr("aamkit.fitters.cascade.deep_weights.hf_hub_download", refuse)


@deep
def test_the_network_alone_brings_a_poor_start_near(trained, new_heads):
    model, before, after = trained[0], [], []
    for label in new_heads:
        start = label.points + 0.04 * model.shape.size(label.points)
        context = Context(model.shape, model.pyramid(label.image), None, NO_VOTES, (), None)
        before.append(np.linalg.norm(start - label.points, axis=1).mean())
        after.append(
            np.linalg.norm(model.fitter.wide.run(context, Estimate(start)).points - label.points, axis=1).mean()
        )
    assert np.mean(after) < 0.4 * np.mean(before)


@deep
def test_it_finds_fits_and_says_how_sure_it_is(trained, new_heads):
    model, shares = trained
    fits = [model.fit(label.image) for label in new_heads]
    gaps = np.linalg.norm([fit.points for fit in fits] - new_heads.points, axis=2)
    assert all(fit.found for fit in fits) and gaps.mean() < 1.0
    assert np.mean(gaps < [fit.radius for fit in fits]) > 0.8 and np.mean([fit.likelihood for fit in fits]) > 0.9
    assert not model.fit(np.zeros((200, 200), np.uint8), box=(50, 50, 100, 100)).found
    assert model.summary.held_out == 24 and len(set(shares)) > 100 and shares == sorted(shares)


@deep
def test_it_tracks(trained):
    frames = draw_video(12)
    tracks = aamkit.track(trained[0], [frame.image for frame in frames])
    assert (tracks.status == "tracked").all()
    assert np.linalg.norm(tracks.points[:, 0] - [frame.points for frame in frames], axis=2).mean() < 1.5


@deep
def test_its_file_holds_all_that_it_needs(trained, new_heads, tmp_path, without_hub):
    trained[0].save(tmp_path / "deep.aam")
    again = aamkit.load(tmp_path / "deep.aam")
    assert again.preset == "deep" and again.to_bytes() == trained[0].to_bytes()
    np.testing.assert_array_equal(again.fit(new_heads[0].image).points, trained[0].fit(new_heads[0].image).points)


@deep
@pytest.mark.parametrize("spoil", [lambda each: each[:1], lambda each: each * np.nan])
def test_damaged_weights_in_a_model_are_refused(trained, spoil):
    tree, arrays = unpacked(modelfile.to_bytes(trained[0].fitter.wide.network))
    arrays["model.weights.0"] = spoil(arrays["model.weights.0"])
    with pytest.raises(ModelError, match="is damaged"):
        modelfile.from_bytes(DeepNetwork, modelfile.pack(tree, arrays), "deep.aam")


@deep
def test_the_command_starts_from_a_folder_and_a_seed_repeats(heads, folder, tmp_path, without_hub, monkeypatch):
    monkeypatch.setitem(PRESETS, "deep", small(16))
    monkeypatch.chdir(tmp_path)
    write_heads(tmp_path, "train", heads[:4])
    with pytest.raises(SystemExit, match="0"):
        main(["train", "train.json", "-o", "deep.aam", "--preset", "deep", "--weights", str(folder)])
    model = aamkit.load("deep.aam")
    assert model.fitter.wide.network.architecture == "mobilenetv3_small_100"
    with pytest.warns(aamkit.AamkitWarning, match="too few"):
        again = aamkit.train(aamkit.read_labels("train.json"), **model.recipe | {"weights": folder})
    assert again.to_bytes() == model.to_bytes()


@deep
def test_weights_that_cannot_be_used_are_named(heads, folder, tmp_path, without_hub):
    def refused(weights, message):
        with pytest.raises(OptionError, match=message):
            aamkit.train(heads, preset="deep", weights=weights)

    refused(None, "cannot be downloaded.*--weights")
    refused("someone/something", "are not there")
    refused(tmp_path, "has no model.safetensors")
    (tmp_path / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:-9])
    refused(tmp_path, "cannot be read as safetensors")
    safetensors.numpy.save_file({"conv1.weight": np.zeros((64, 3, 7, 7), np.float32)}, tmp_path / "model.safetensors")
    refused(tmp_path, "holds no weights")


@deep
def test_the_loss_is_least_at_the_label_and_spares_points_without_a_lesson():
    import torch

    from aamkit.fitters.cascade.deep_training import heatmap_loss

    places, taught = torch.tensor([[[8.3, 2.6], [np.nan, np.nan], [1.0, 1.0]]]), torch.tensor([[True, True, False]])
    odds = torch.zeros(1, 3, 97, requires_grad=True)
    optimiser = torch.optim.Adam([odds], 0.2)
    for _ in range(200):
        optimiser.zero_grad()
        heatmap_loss(odds.log_softmax(2), places, taught, REGION, DeepSettings()).backward()
        optimiser.step()
    there, gone, spared = odds.detach().softmax(2)[0].numpy()
    np.testing.assert_allclose(np.indices((8, 12))[::-1].reshape(2, -1) @ there[:-1], (8.3, 2.6), atol=0.05)
    assert gone[-1] > 0.99 and not np.ptp(spared)
