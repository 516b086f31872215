"""The names and options that a released manual gives stay where it gives them."""

from importlib import import_module

import pytest
import typer

import aamkit
from aamkit.cli import app

NAMES = {
    "aamkit": "AamkitError AamkitWarning Evaluation Fit Label Labels Model MultiTracker State Spacing Tracker "
    "analyse_shapes cross_validate evaluate fit_many load model_from_box model_from_frame read_labels "
    "train write_labels",
    "aamkit.io.images": "read_image write_image",
    "aamkit.io.video": "read_frames write_video",
    "aamkit.shape.model": "train_shape",
    "aamkit.shape.structure": "train_structure",
    "aamkit.workflows.batch": "fit_batch",
    "aamkit.workflows.outputs": "Outputs",
    "aamkit.workflows.sources": "gather",
    "aamkit.report.plots": "plot_fit plot_shape plot_mode plot_variances plot_error_curve plot_landmark_errors",
    "aamkit.report.graphics": "Graphics",
    "aamkit.report.model": "write_report",
    "aamkit.report.overlay": "draw_fits",
    "aamkit.report.sheet": "contact_sheet comparison",
    "aamkit.report.sticker": "draw_template",
    "aamkit.report.track": "TrackLog",
}
OPTIONS = {
    "demo": "--output -o --force",
    "train": "--output -o --images --format --y-up --preview --method --preset --option --rotation --mirror "
    "--no-mirror --texture --wavelet-ratio --shape3d --flip-depth --obj --groups --seed --jobs -j --force",
    "fit": "--output -o --to --all --boxes --max-radius --spacing --worst --worst-to --shapes --overlays --masks "
    "--images --format --y-up --jobs -j --scheduler --resume --force",
    "track": "--output -o --first-frame --box --camera --all --count --to --overlay --sticker --object --report "
    "--save-model --adapt --predict --no-predict --rate --max-radius --images --format --y-up --jobs -j "
    "--scheduler --force",
    "evaluate": "--output -o --landmarks --folds --groups --search --within --between --spacing --images --format "
    "--y-up --jobs -j --force",
    "report": "--output -o --labels --template --spacing --images --format --y-up --jobs -j --force",
    "convert": "--images --format --to --points --spacing --y-up --force",
}


@pytest.mark.parametrize("module", NAMES)
def test_a_module_holds_its_names(module):
    for name in NAMES[module].split():
        assert getattr(import_module(module), name) is getattr(aamkit, name)


@pytest.mark.parametrize("command", OPTIONS)
def test_a_command_takes_its_options(command):
    parameters = typer.main.get_command(app).commands[command].params
    assert set(OPTIONS[command].split()) <= {flag for each in parameters for flag in (*each.opts, *each.secondary_opts)}
