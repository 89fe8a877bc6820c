"""The blend: its trees are LightGBM's, and it is a model like any other."""

import subprocess
import sys
from dataclasses import replace

import lightgbm
import numpy as np
import polars as pl
import pytest
from sklearn.base import clone

from plainnet import BlendClassifier, BlendRegressor, MLPClassifier, Predictor
from plainnet.encoders.rows import Rows
from plainnet.engines.fused.predictor import fused_forward
from plainnet.model.ensemble import numpy_forward
from plainnet.support.errors import InvariantError

RNG, ROWS = np.random.default_rng(0), 600
X = pl.DataFrame(
    {"a": RNG.normal(size=ROWS), "b": RNG.normal(size=ROWS), "shop": RNG.choice(list("pqrs"), ROWS)}
)
RULE = ((X["a"] > 0.3) & (X["shop"] != "q")).to_numpy() + 1 * (X["b"] > 1).to_numpy()


@pytest.fixture(scope="module")
def fitted():
    """The model, and what LightGBM itself made of each member's training rows."""
    boosters, train = [], lightgbm.train
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            lightgbm, "train", lambda *given, **named: boosters.append(train(*given, **named)) or boosters[-1]
        )
        return BlendClassifier(effort="quick", random_state=0, n_jobs=1).fit(X, RULE), boosters


def test_the_trees_answer_as_lightgbm_does_even_on_a_threshold(fitted):
    (model, boosters), rng = fitted, np.random.default_rng(1)
    member = model.model_.members[0]
    trees = member.network.trees
    edges = trees.thresholds[trees.features < 2]
    numbers = rng.choice(np.concatenate([edges, np.nextafter(edges, np.float32(np.inf))]), (500, 2))
    rows = Rows(500, numbers, rng.integers(5, size=(500, 1), dtype=np.int32))
    expected = boosters[0].predict(trees.inputs(rows).astype(float), raw_score=True)
    np.testing.assert_allclose(trees.forward(None, rows), expected, atol=1e-4)
    group = model.model_.groups[0]
    np.testing.assert_allclose(fused_forward(2)(group, rows), numpy_forward(group, rows), atol=1e-5)


def test_held_out_rows_weigh_the_kinds_and_the_mlp_keeps_to_networks(fitted):
    table = fitted[0].candidates_
    assert table["name"].to_list() == ["trees", "brisk", "linear"]
    assert table["weight"].arg_min() == table["loss"].arg_max() == 2  # no line follows these rules
    assert table["weight"][0] > 0.2
    assert MLPClassifier(effort="quick").fit(X, RULE).candidates_["name"].to_list() == ["brisk"]
    assert not hasattr(fitted[0], "partial_fit")


def test_a_seed_gives_one_model_whatever_the_threads(fitted):
    again = clone(fitted[0]).set_params(n_jobs=2).fit(X, RULE)
    np.testing.assert_array_equal(again.predict_proba(X), fitted[0].predict_proba(X))


def test_it_loads_explains_and_exports_without_lightgbm(fitted, tmp_path):
    (model := fitted[0]).save(tmp_path / "m")
    X.write_csv(tmp_path / "x.csv")
    script = (
        "import sys; sys.modules['lightgbm'] = None; import plainnet; "
        "m, X = plainnet.load('m'), plainnet.read_table('x.csv'); m.to_onnx('m.onnx'); "
        "print(m.explain(X[:1]).sum_horizontal()[0])"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True
    ).stdout
    second, first = np.sort(model.predict_proba(X[:1])[0])[-2:]
    assert float(printed) == pytest.approx(np.log(first / second), rel=1e-4)
    np.testing.assert_allclose(Predictor(tmp_path / "m").predict_proba(X), model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("fault", ["children", "features", "roots"])
def test_trees_that_would_loop_or_read_out_of_bounds_are_refused(fitted, fault):
    trees = fitted[0].model_.members[0].network.trees
    with pytest.raises(InvariantError, match="inconsistent"):
        replace(trees, **{fault: np.full_like(getattr(trees, fault), 0 if fault == "children" else 10**6)})


def test_quantiles_later_rows_and_text():
    rows = X.with_columns(
        day=np.arange(ROWS) // 10, note=np.array(["all was well today", "it broke down again"])[RULE % 2]
    )
    y = RULE + np.random.default_rng(2).normal(size=ROWS) / 4
    model = BlendRegressor(
        effort="quick", quantiles=(0.1, 0.9), time_by="day", column_types={"note": "text"}, random_state=0
    )
    low, high = model.fit(rows[:400], y[:400]).predict_quantiles(rows[400:]).T
    assert model.candidates_["loss"].null_count() == 0
    assert 0.6 < ((low < y[400:]) & (y[400:] < high)).mean() < 0.97


@pytest.mark.parametrize("rows", [3, 25])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_few_rows_or_no_time_still_give_a_model(rows):
    predicted = (
        BlendRegressor(time_limit=1e-3, random_state=0)
        .fit(X[:rows], X["a"].to_numpy()[:rows] + 50)
        .predict(X)
    )
    assert np.abs(predicted - 50).max() < 10
