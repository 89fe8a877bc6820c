"""`plainnet compare`."""

import json

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401

from plainnet.cli.compare import _MODELS
from plainnet.comparison.models import MODELS, failed_throughout

COMMAND = ("compare", "shop.csv", "--target", "bought")


@pytest.fixture
def run(plainnet):  # noqa: F811
    rng = np.random.default_rng(0)
    price, town = rng.normal(size=300), rng.choice(["Hue", "Köln"], 300)
    bought = np.where(price + (town == "Hue") + rng.normal(size=300) > 0.5, "yes", "no")
    pl.DataFrame({"price": price, "town": town, "bought": bought}).write_csv("shop.csv")
    return plainnet


def test_json_ranks_the_models_and_scores_the_mlp_as_fit_does(run):
    models = run(*COMMAND, "--models", "baseline,mlp,tabtransformer", "--json").json["models"]
    fit = run("fit", *COMMAND[1:], "--json").json
    metrics = {model["name"]: model["metrics"] for model in models}
    assert metrics["mlp"] == pytest.approx(fit["metrics"])
    assert metrics["baseline"] == pytest.approx(fit["baseline"])
    assert metrics["tabtransformer"]["auc"] > 0.7
    assert [model["metrics"]["log_loss"] for model in models] == sorted(
        m["log_loss"] for m in metrics.values()
    )
    assert all(model["seconds"] > 0 and model["predict_seconds"] > 0 for model in models)
    assert [models[0]["verdict"], models[-1]["name"], models[-1]["verdict"]] == ["best", "baseline", "worse"]


def test_a_rival_that_times_out_is_a_row_of_the_table_and_of_the_json(run):
    arguments = (*COMMAND, "--models", "tabnet,linear,baseline", "--time-limit", "0.01", "--folds", "3")
    result = run(*arguments)
    assert (result.code, "No rival has a result." in result.err) == (1, True)
    assert [line.split()[0] for line in result.out.splitlines()[2:5]] == ["linear", "baseline", "tabnet"]
    assert "tabnet: timed out" in result.out
    assert "300 held-out rows" in result.err
    error = "timed out: the time limit is 0.01 s"
    assert json.loads(run(*arguments, "--json").out)["models"][-1] == {"name": "tabnet", "error": error}


def test_it_fails_only_if_no_model_or_no_expected_rival_has_a_result(monkeypatch):
    assert not failed_throughout({"mlp": None, "blend": "failed"}, were_named=True)
    assert not failed_throughout({"mlp": None, "lightgbm": None, "tabnet": "crashed"}, were_named=True)
    assert failed_throughout({"mlp": "failed"}, were_named=True)
    assert failed_throughout({"mlp": None, "lightgbm": "crashed"}, were_named=False)
    monkeypatch.setattr("plainnet.comparison.models.find_spec", lambda _: None)
    assert not failed_throughout({"mlp": None, "lightgbm": "not installed"}, were_named=False)
    assert failed_throughout({"mlp": None, "lightgbm": "not installed"}, were_named=True)


def test_a_test_file_is_scored_as_fit_scores_it(run):
    pl.read_csv("shop.csv")[:50].write_csv("new.csv")
    models = run(*COMMAND, "--models", "linear", "--test", "new.csv", "--json").json["models"]
    fit = run("fit", *COMMAND[1:], "--model", "linear", "--test", "new.csv", "--json").json
    assert models[0]["metrics"] == pytest.approx(fit["metrics"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--models", "forest"), "no model 'forest'"),
        (("--folds", "3", "--test", "shop.csv"), "only one of --folds"),
    ],
)
def test_bad_flags_exit_2(run, flags, message):
    result = run(*COMMAND, *flags)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_the_help_names_every_model():
    assert tuple(_MODELS.split(", ")) == MODELS
