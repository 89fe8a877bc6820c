"""A parameter is declared once. One that is set applies to every candidate, and changes nothing else."""

# ruff: noqa: F811  (the fixture is imported, then named as an argument)
import inspect
import warnings
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from scale_data import shop_table

import plainnet as package
from plainnet import MLPClassifier, MLPRegressor, compare, scan_table
from plainnet.datasets.arguments import read_dataset
from plainnet.model.ensemble import Member
from plainnet.model.network import perceptron
from plainnet.model.objectives import LOSSES
from plainnet.parameters.declaring import declared
from plainnet.parameters.table import BY_MODEL, flag_of
from plainnet.parameters.words import LossName
from plainnet.training import network_choices
from plainnet.training.candidate import Candidate, Run
from plainnet.training.held_out import averaged
from plainnet.training.progress import Progress
from plainnet.training.recipes import auto_recipe
from plainnet.training.requests import choices_of

NAMES = sorted({kind.estimator_name for kinds in BY_MODEL.values() for kind in kinds})
TABLE = shop_table(600).drop("grade")


@pytest.mark.parametrize("name", NAMES)
def test_the_signature_the_docstring_and_the_flags_list_the_same_parameters(plainnet, name):
    estimator, help_text = getattr(package, name), plainnet("fit", "--help").out
    assert inspect.signature(estimator.__init__).parameters.keys() - {"self"} == declared(estimator).keys()
    for parameter, about in declared(estimator).items():
        assert f"\n    {parameter} : " in estimator.__doc__
        if about.flag:
            assert f"{about.flag_name or '--' + parameter.replace('_', '-')} {about.flag}" in help_text


def test_the_words_for_losses_are_the_objectives():
    assert set(get_args(LossName)) == set(LOSSES)
    assert flag_of("pos_label") == "--positive"


def candidates_of(model, X, y):
    """Each candidate's settings, without training it."""
    data, choices = read_dataset(X, y, isinstance(model, MLPClassifier)), choices_of(model)
    recipe = choices.recipe(data, choices.task(data, None), None)
    return [
        recipe.settings_of(each)
        for each in (*recipe.candidates, *(recipe.if_noisy.candidates if recipe.if_noisy else ()))
    ]


INPUTS = {
    "small table": (MLPRegressor, TABLE, "sales"),
    "large table": (MLPRegressor, shop_table(12_000).drop("grade"), "sales"),
    "images": (
        MLPClassifier,
        np.random.default_rng(0).integers(256, size=(300, 6, 6), dtype=np.uint8),
        np.arange(300) % 3,
    ),
}


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("epochs", 20),
        ("hidden_layer_sizes", (200, 100)),
        ("activation", "tanh"),
        ("dropout", (0.25,)),
        ("optimizer", "adamw"),
        ("learning_rate", 0.003),
        ("momentum", 0.8),
        ("weight_decay", 0.01),
        ("schedule", "cosine"),
        ("batch_size", 48),
        ("numeric_encoding", "zscore"),
    ],
)
def test_a_parameter_applies_to_every_candidate_and_leaves_the_rest(kind, name, value):
    estimator, X, y = INPUTS[kind]
    usual = candidates_of(estimator(random_state=0), X, y)
    assert len(usual) >= 3
    assert candidates_of(estimator(random_state=0, **{name: value}), X, y) == [
        each | {name: value} for each in usual
    ]


@pytest.mark.parametrize(
    "options", [{"members": 2}, {"patience": 3}, {"max_iter": 30}, {"solver": "sgd"}, {"alpha": 1e-4}]
)
def test_no_parameter_switches_the_portfolio_off(options):
    usual, found = (candidates_of(MLPRegressor(**each), TABLE, "sales") for each in ({}, options))
    assert [each["name"] for each in found] == [each["name"] for each in usual]


@dataclass(frozen=True)
class MeanSpec(Candidate):
    """A new kind of candidate: each member predicts the mean of its training rows."""

    name: str = "mean"
    auxiliary: bool = True

    def fit(self, task, features, runtime, file):
        shard, plan, members, held_out = features.read(0), features.plan, [], []
        network = perceptron(plan.inputs, (), task.target.objective, "relu", 4)
        for fold in shard.folds:
            mean = shard.examples.targets[fold.training].mean(axis=0)
            weights = {name: np.zeros(shape, np.float32) for name, shape in network.weight_shapes.items()}
            matrix = network.dense[0].matrix(weights)
            matrix[0] = mean
            members.append(Member(plan, network, weights | network.dense[0].from_matrix(matrix)))
            held_out.append(shard.held_out(fold.validation, np.tile(mean, (len(fold.validation), 1))))
        return Run(self, tuple(members), averaged(held_out, task.target.objective), Progress([]))


def test_a_new_kind_of_candidate_needs_only_its_class_and_a_place_in_a_recipe(monkeypatch):
    def with_the_mean(*arguments):
        return auto_recipe(*arguments).with_lists(lambda candidates: [*candidates, MeanSpec()])

    monkeypatch.setattr(network_choices, "auto_recipe", with_the_mean)
    found = MLPRegressor(effort="quick", random_state=0).fit(TABLE, "sales").candidates_
    assert found["name"].to_list() == ["brisk", "mean"] and found["weight"][0] > 0.8
    assert found["loss"][1] == pytest.approx(TABLE["sales"].std(), rel=0.1)


def test_every_way_to_fit_gives_the_same_warnings(plainnet):
    table = TABLE.with_columns(paid=pl.col("sales") * 1.2)
    table[5, "sales"], table[5, "paid"], table[7, "sales"] = 1e4, 1.2e4, None
    table.write_csv("rows.csv")
    table.tail(100).write_csv("test.csv")
    quick = MLPRegressor(effort="quick", epochs=2)
    fits = {
        "mlp": lambda: quick.fit(table, "sales"),
        "stream": lambda: quick.fit(scan_table("rows.csv", chunk_rows=200), "sales"),
        "partial_fit": lambda: replace(quick).partial_fit(table, "sales"),
        "blend": lambda: package.BlendRegressor(effort="quick").fit(table, "sales"),
        "linear": lambda: package.LinearRegression().fit(table, "sales"),
        "linear partial_fit": lambda: package.LinearRegression().partial_fit(table, "sales"),
        "compare": lambda: compare(table, "sales", models="linear", folds=2),
    }
    said = {
        "command": plainnet("fit", "rows.csv", "--target", "sales", "--epochs", 2, "--test", "test.csv").err
    }
    for name, fit in fits.items():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            fit()
        said[name] = "\n".join(str(warning.message) for warning in caught)
    for expected in (
        "Column 'paid' all but equals the target 'sales'",
        "Skipped 1 row of 600",
        "'sales' has 1 outlier",
    ):
        assert [name for name, text in said.items() if text.count(expected) != 1] == [], expected
