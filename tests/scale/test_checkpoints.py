"""A run that is killed and continued ends with the model of one that never stopped."""

# ruff: noqa: F811  (the fixture is imported, then named as an argument)
import json
import os
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from scale_data import assert_same_history, assert_same_weights, shop_table, started, wait_for

from plainnet import BlendRegressor, load, read_table
from plainnet.training import network_choices, run_files
from plainnet.training.recipes import auto_recipe, textbook_recipe
from plainnet.training.run_files import FORMAT_VERSION, read_run

SAVED = Path(__file__).parents[1] / "storage" / "saved_checkpoints"
STAGES, FIRST = Path("progress", "fit.checkpoint"), Path("progress", "fit-1.checkpoint")
FIT = ("fit", "rows.csv", "--target", "sales")
REFIT = ("--refit", "--hidden-layer-sizes", 16, "--members", 2)
SAVING_EVERY_EPOCH = """
import sys
from plainnet.cli import main
from plainnet.training import run_files
run_files._TRAINING_PER_SAVING = 0
main(sys.argv[3:])
"""
KILLED_IN_A_SAVE = """
import os, pathlib
pathlib.Path.replace = lambda *_: os.kill(os.getpid(), 9)
"""


@pytest.fixture(autouse=True)
def rows(plainnet):
    table = shop_table(1500).drop("grade")
    table.write_csv("rows.csv")
    return table


def stop_after_saving(monkeypatch, saves):
    write, done = run_files.write_file, []

    def write_then_stop(*arguments):
        write(*arguments)
        done.append(None)
        if len(done) == saves:
            raise KeyboardInterrupt

    monkeypatch.setattr(run_files, "_TRAINING_PER_SAVING", 0)
    monkeypatch.setattr(run_files, "write_file", write_then_stop)


def test_kill_9_in_training_and_in_the_middle_of_a_save(plainnet):
    command = (*FIT, "--epochs", 150, "--hidden-layer-sizes", "200,200", "--members", 2)
    command += ("--effort", "quick", "--optimizer", "adamw")
    resumable = (*command, "--checkpoint", "progress", "--out", "broken.plainnet")
    for moment in (FIRST.exists, lambda: read_run(FIRST).progress.epochs > 20):
        with started(*resumable, launcher=("-c", SAVING_EVERY_EPOCH)) as process:
            wait_for(moment, process)
        assert not Path("broken.plainnet").exists()
    saved = FIRST.read_bytes()
    with started(*resumable, launcher=("-c", KILLED_IN_A_SAVE + SAVING_EVERY_EPOCH)) as process:
        process.communicate()
    assert FIRST.read_bytes() == saved and len(list(FIRST.parent.iterdir())) > 2
    assert "Continuing from" in plainnet(*resumable).err
    assert set(FIRST.parent.iterdir()) == {STAGES, FIRST}
    plainnet(*command, "--out", "unbroken.plainnet")
    broken, unbroken = load("broken.plainnet"), load("unbroken.plainnet")
    assert_same_weights(broken, unbroken)
    assert broken.history_ == unbroken.history_


@pytest.fixture(scope="module")
def unbroken_fits():
    """The models of fits that never stopped, by their flags."""
    return {}


@pytest.mark.parametrize(
    ("flags", "saves"),
    [
        (REFIT, 3),  # a candidate has 25 to 100 epochs, so these fall in different runs
        (REFIT, 60),
        (REFIT, 130),
        (("--patience", 2, "--epochs", 60, "--learning-rate", 0.05), 5),
        (("--recipe", "textbook", "--optimizer", "sgd", "--dropout", 0.2, "--epochs", 6), 2),
        (("--chunk-rows", 200, "--epochs", 6), 3),
        (("--text", "town", "--epochs", 5), 2),
        (("--chunk-rows", 200, "--epochs", 6, "--group-by", "town"), 8),
        (("--time-by", "age", "--epochs", 4), 14),
        (("--model", "blend", "--effort", "quick"), 5),
    ],
)
def test_any_run_continues_to_the_very_same_model(plainnet, monkeypatch, unbroken_fits, flags, saves):
    resumable = (*FIT, *flags, "--checkpoint", "progress", "--out", "broken.plainnet")
    stop_after_saving(monkeypatch, saves)
    assert plainnet(*resumable).code == 130
    assert "Continuing from" in plainnet(*resumable, "--n-jobs", 1).err
    if flags not in unbroken_fits:
        plainnet(*FIT, *flags, "--out", "unbroken.plainnet")
        unbroken_fits[flags] = load("unbroken.plainnet")
    broken, unbroken = load("broken.plainnet"), unbroken_fits[flags]
    assert_same_weights(broken, unbroken)
    assert_same_history(broken, unbroken)


def test_one_engine_continues_the_others_checkpoint(plainnet, monkeypatch):
    command = (*FIT, "--recipe", "textbook", "--epochs", 3)
    stop_after_saving(monkeypatch, 1)
    assert plainnet(*command, "--checkpoint", "progress", "--engine", "torch", "--device", "cpu").code == 130
    assert "after epoch 1" in plainnet(*command, "--checkpoint", "progress", "--out", "broken.plainnet").err
    plainnet(*command, "--out", "unbroken.plainnet")
    assert_same_weights(load("broken.plainnet"), load("unbroken.plainnet"), 1e-4)


@pytest.mark.parametrize(
    ("change", "flags", "reason"),
    [
        (lambda table: table.head(1000), (), "other data (1,200 training rows, not 800)"),
        (lambda table: table.with_columns(pl.col("age").reverse()), (), "other data (as many rows"),
        (lambda table: table, ("--batch-size", 7), "other settings (batch_size 64, not 7)"),
        (lambda table: table, ("--seed", 1), "another seed"),
        (lambda table: table, ("--stream",), "the data loaded, not streamed"),
        (lambda table: table, ("--chunk-rows", 500), "other settings (chunk_rows unset, not 500)"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_kept(plainnet, rows, change, flags, reason):
    command = (*FIT, "--epochs", 2, "--checkpoint", "progress")
    assert plainnet(*command).code == 0
    before = FIRST.read_bytes()
    change(rows).write_csv("rows.csv")
    result = plainnet(*command, *flags)
    assert (result.code, FIRST.read_bytes()) == (2, before)
    assert reason in result.err


def test_a_damaged_or_newer_checkpoint_is_refused(plainnet, monkeypatch):
    command = (*FIT, "--epochs", 1, "--checkpoint", "progress")
    with monkeypatch.context() as patch:
        patch.setattr(run_files, "FORMAT_VERSION", FORMAT_VERSION + 1)
        plainnet(*command)
    assert "Upgrade plainnet" in plainnet(*command).err
    os.truncate(STAGES, 500)
    assert "not a whole plainnet checkpoint" in plainnet(*command).err


SMALL = ("--hidden-layer-sizes", 4, "--members", 2)
TEXTBOOK = ("--recipe", "textbook", "--hidden-layer-sizes", 4, "--epochs", 4, "--patience", 3)
# Never regenerate these folders. Each is its command, stopped after this epoch, beside its final model.
RELEASED = {
    "1": ((*TEXTBOOK, "--validation-fraction", 0.2), 2),
    "1-auto": ((*SMALL, "--refit"), 35),
    "1-streamed": ((*SMALL, "--epochs", 6, "--chunk-rows", 100), 3),
    "2": ((*SMALL, "--epochs", 6), 3),
    "2-streamed": ((*SMALL, "--epochs", 6, "--chunk-rows", 100, "--group-by", "street"), 3),
}


def test_every_format_version_has_a_saved_checkpoint():
    assert {int(name.split("-")[0]) for name in RELEASED} == set(range(1, FORMAT_VERSION + 1))


def with_other_defaults(monkeypatch):
    for name, recipe in (("auto_recipe", auto_recipe), ("textbook_recipe", textbook_recipe)):

        def other(*arguments, recipe=recipe):
            return recipe(*arguments).changed(beta2=0.9, bins=5, min_level_count=2, validation_fraction=0.3)

        monkeypatch.setattr(network_choices, name, other)


@pytest.mark.parametrize("defaults_have_changed", [False, True])
@pytest.mark.parametrize("name", RELEASED)
def test_a_released_checkpoint_finishes_with_its_own_settings(
    plainnet, monkeypatch, name, defaults_have_changed, in_float32
):
    if defaults_have_changed:
        with_other_defaults(monkeypatch)
    shutil.copytree(SAVED / name, ".", dirs_exist_ok=True)
    flags, epoch = RELEASED[name]
    result = plainnet(*FIT, *flags, "--checkpoint", "progress", "--out", "continued.plainnet")
    assert f"after epoch {epoch}" in result.err
    continued, expected = load("continued.plainnet"), load("final.plainnet")
    assert_same_weights(
        continued, expected, 1e-5 if name == "1" else 1e-3
    )  # other processors round otherwise
    assert_same_history(continued, expected, 1e-4 if name == "1" else 1e-3)


# Never regenerate these either. Each is a default recipe, stopped after this epoch of one of its runs.
# `final.json` has the candidates and the predictions of the same fit, unbroken.
RELEASED_DEFAULTS = {
    "1-portfolio": ((), 90),
    "1-by-time": (("--time-by", "week", "--effort", "quick"), 8),
    "1-streamed-auto": (("--chunk-rows", 100, "--effort", "quick"), 20),
}


def assert_ends_as_released(model):
    final, rows = json.loads(Path("final.json").read_text(encoding="utf-8")), read_table("rows.csv")
    assert model.candidates_["name"].to_list() == final["candidates"]
    # Another processor rounds otherwise, and training magnifies that.
    np.testing.assert_allclose(
        model.predict(rows.head(50)), final["predictions"], atol=0.05 * rows["sales"].std()
    )


@pytest.mark.parametrize("name", RELEASED_DEFAULTS)
def test_a_released_checkpoint_of_a_default_recipe_finishes(plainnet, name, in_float32):
    shutil.copytree(SAVED / name, ".", dirs_exist_ok=True)
    flags, epoch = RELEASED_DEFAULTS[name]
    result = plainnet(*FIT, *flags, "--checkpoint", "progress", "--out", "continued.plainnet")
    assert f"after epoch {epoch}" in result.err
    assert ("scores will be too good" in result.err) == ("--chunk-rows" in flags)  # whose split parted copies
    assert_ends_as_released(load("continued.plainnet"))


def test_a_released_checkpoint_of_a_blend_finishes(caplog, in_float32):
    shutil.copytree(SAVED / "1-blend", ".", dirs_exist_ok=True)
    model = BlendRegressor(effort="quick", random_state=0, checkpoint="progress")
    with caplog.at_level("INFO", "plainnet"):
        model.fit(read_table("rows.csv"), "sales")
    assert "after epoch 20" in caplog.text
    assert_ends_as_released(model)


@pytest.mark.parametrize("name", ["1-auto", "1-streamed"])
def test_a_migrated_checkpoint_that_is_stopped_again_needs_no_old_rule(
    plainnet, monkeypatch, name, in_float32
):
    shutil.copytree(SAVED / name, ".", dirs_exist_ok=True)
    command = (*FIT, *RELEASED[name][0], "--checkpoint", "progress", "--out", "continued.plainnet")
    with monkeypatch.context() as patch:
        stop_after_saving(patch, 1)
        assert plainnet(*command).code == 130
    assert plainnet(*command).code == 0
    assert_same_weights(load("continued.plainnet"), load("final.plainnet"), 1e-3)


@pytest.mark.parametrize(
    ("flags", "change", "reason"),
    [
        (("--epochs", 7), lambda table: table, "other settings (epochs 50, not 7)"),
        (("--loss", "huber"), lambda table: table, "other data (as many rows"),
        (("--seed", 1), lambda table: table, "another seed"),
        ((), lambda table: table.with_columns(-pl.col("age")), "other data (as many rows"),
    ],
)
def test_another_fits_checkpoint_of_format_1_is_refused_and_kept(plainnet, flags, change, reason):
    shutil.copytree(SAVED / "1-portfolio", ".", dirs_exist_ok=True)
    change(pl.read_csv("rows.csv")).write_csv("rows.csv")
    before = {path: path.read_bytes() for path in FIRST.parent.iterdir()}
    result = plainnet(*FIT, *flags, "--checkpoint", "progress")
    assert result.code == 2 and reason in result.err
    assert {path: path.read_bytes() for path in FIRST.parent.iterdir()} == before


def test_resuming_makes_no_stored_stage_again(plainnet, monkeypatch):
    command = (*FIT, "--epochs", 4, "--out", "m.plainnet")
    plainnet(*command)
    unbroken = load("m.plainnet")
    with monkeypatch.context() as patch:
        stop_after_saving(patch, 2)
        assert plainnet(*command, "--checkpoint", "progress").code == 130
    for rule in ("task", "recipe", "folds"):
        monkeypatch.setattr(network_choices.NetworkChoices, rule, None)
    for rule in ("features.fit_columns", "features.with_derived", "checkpoints.testing_fold"):
        monkeypatch.setattr(f"plainnet.training.{rule}", None)
    assert plainnet(*command, "--checkpoint", "progress").code == 0
    assert_same_weights(load("m.plainnet"), unbroken)


def test_runs_without_their_stages_are_refused(plainnet):
    command = (*FIT, "--epochs", 1, "--checkpoint", "progress")
    plainnet(*command)
    STAGES.unlink()
    assert "lacks its file fit.checkpoint" in plainnet(*command).err
