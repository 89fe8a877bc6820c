"""A table with a column of free text keeps the candidates of a table, and the text counts where it helps."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import root_mean_squared_error

from plainnet import MLPRegressor, load
from plainnet.encoders.text import TextEncoder

RNG, ROWS, TRAINING = np.random.default_rng(0), 900, 600
WORDS = ["".join(RNG.choice(list("aeioubdklmnprst"), 6)) for _ in range(300)]
IS_URGENT = RNG.random(ROWS) < 0.5
NOTES = [" ".join([*RNG.choice(WORDS, 7), "urgent" if urgent else "later"]) for urgent in IS_URGENT]
X = pl.DataFrame({"a": RNG.normal(size=ROWS), "b": RNG.normal(size=ROWS), "note": NOTES})
Y = np.sin(4 * X["a"].to_numpy()) * X["b"].to_numpy() + RNG.normal(0, 0.05, ROWS)


def fitted(rows, y, **parameters):
    return MLPRegressor(random_state=0, **parameters).fit(rows[:TRAINING], y[:TRAINING])


def error(model, y):
    return root_mean_squared_error(y[TRAINING:], model.predict(X[TRAINING:]))


@pytest.fixture(scope="module")
def with_useless_notes():
    return fitted(X, Y)


def test_a_useless_text_costs_a_table_next_to_nothing(with_useless_notes):
    assert with_useless_notes.candidates_["name"].to_list() == ["with text", "brisk", "long", "masked"]
    assert error(with_useless_notes, Y) < 1.15 * error(fitted(X.drop("note"), Y), Y)


@pytest.mark.filterwarnings("ignore:These rows are unlike")
@pytest.mark.parametrize("series", [1, 30])
def test_nor_does_it_cost_rows_in_time_order(series):
    row = np.arange(ROWS)
    rows = X.with_columns(
        day=np.datetime64("2020-01-01") + row // series, shop=pl.Series(row % series).cast(str)
    )
    errors = [
        root_mean_squared_error(Y[TRAINING:], fitted(given, Y, time_by="day").predict(rows[TRAINING:]))
        for given in (rows, rows.drop("note"))
    ]
    assert errors[0] < 1.25 * errors[1]


@pytest.mark.parametrize("parameters", [{}, {"validation_fraction": 0}])
def test_a_text_that_holds_the_answer_is_read_even_if_nothing_is_held_out(parameters):
    y = Y + 10 * IS_URGENT
    assert error(fitted(X, y, effort="quick", **parameters), y) < 2  # without the text, it would be 5


def test_a_first_chunk_and_an_additive_model_have_one_network_which_reads_the_text():
    by_chunks = MLPRegressor(random_state=0).partial_fit(X, Y)
    for model in (by_chunks, fitted(X, Y, hidden_layer_sizes=(), effort="quick")):
        assert len(model.model_.groups) == 1
        assert all(plan.of_type(TextEncoder) for plan in model.model_.plans)
        assert model.settings_["sparse_dropout"]


def test_a_model_that_has_rejected_its_text_does_all_that_another_does(with_useless_notes, tmp_path):
    model, rows = with_useless_notes, X[:3]
    assert not any(plan.of_type(TextEncoder) for plan in model.model_.plans)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(rows), model.predict(rows))
    contributions = model.explain(rows)
    np.testing.assert_allclose(contributions.sum_horizontal(), model.predict(rows), atol=1e-4)
    assert not contributions["note"].to_numpy().any()
    assert not model.explain(rows, words=True)["contribution"].to_numpy().any()
    assert not model.decide(rows, reasons=1)["reason_1"].str.contains("note").any()
    assert not model.drift(X[TRAINING:])["drifted"].any()
    model.report(X[TRAINING:], Y[TRAINING:], tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "predicted better without it" in page and "from 2 columns" in page
    assert not any(note[:13] in page for note in NOTES)
    with pytest.warns(match='"subword" recipe'):
        model.to_onnx(tmp_path / "model.onnx")  # which checks its own answers
    model.partial_fit(X[:50], Y[:50])
