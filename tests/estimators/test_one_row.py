"""A row given as a dict gets what it gets among others, whichever way it goes."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scout_findings import FINDINGS

from plainnet import BlendClassifier, MLPClassifier, MLPRegressor, Predictor
from plainnet.encoders.numbers import NumberEncoder
from plainnet.model.layers import Embedding
from plainnet.prediction.one_row import predict_one_row
from plainnet.support.errors import InputError, InvariantError

RNG, ROW = np.random.default_rng(0), np.arange(600)
X = pl.DataFrame(
    {
        "size": np.where(ROW % 7, RNG.normal(size=600), np.nan),
        "cost": ROW / 7,
        "crowded": 10.0 ** RNG.uniform(-9, 9, 600),
        "flag": ROW % 2,
        "store": ROW % 60,
        "shop": [f"s{row % 37}" if row % 11 else None for row in ROW],
        "item": [f"i{row % 41}" if row else "seen once" for row in ROW],
        "till": [f"{row % 43}t" for row in ROW],
    }
)
DATED = X.with_columns(day=pl.Series([f"202{row % 3}-0{1 + row % 9}-{13 + row % 15}" for row in ROW]))
Y = RNG.normal(size=60)[ROW % 60] + np.nan_to_num(X["size"].to_numpy())
SMALL = {"epochs": 2, "members": 2, "random_state": 0}
CASES = {
    "numbers alone": (MLPRegressor((8,), **SMALL), X.select("size", "cost"), Y),
    "categories alone": (MLPClassifier((8,), **SMALL), X.select("shop", "item"), Y > 0),
    "dates and quantiles": (MLPRegressor((8,), quantiles=[0.1, 0.9], **SMALL), DATED, Y),
    "screened": (MLPRegressor((8, 8), activation="silu", **SMALL), X, np.column_stack([Y, -Y])),
    "blend": (BlendClassifier(effort="quick", random_state=0), X, np.digitize(Y, [-1, 1])),
}


@cache
def fitted(name):
    model, rows, y = CASES[name]
    with pytest.MonkeyPatch.context() as patch:
        if name == "screened":  # so few rows would show the scout nothing
            patch.setattr("plainnet.training.fitting.screened", lambda recipe, *_: recipe.changed(**FINDINGS))
        return model.fit(rows, y)


def answers(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)


def test_the_cases_have_every_encoder_that_a_row_can_pass_through_alone():
    encoders = [each for name in CASES for plan in fitted(name).model_.plans for each in plan.encoders]
    assert {each.kind for each in encoders} == {
        *("numbers", "gaps", "dates", "operands", "generated"),
        *("categories", "codes", "statistics", "combinations"),
    }
    assert any(each.scaler.ranked for each in encoders if isinstance(each, NumberEncoder))


@pytest.mark.parametrize("name", CASES)
def test_each_training_row_goes_the_short_way_and_gets_the_frames_answer(name):
    model, rows = fitted(name), CASES[name][1][:120]
    dicts = [row for row in rows.to_dicts() if row.get("item") != "seen once"]
    assert all(predict_one_row(model.model_, row) is not None for row in dicts)
    alone = np.concatenate([answers(model, row) for row in rows.to_dicts()])
    np.testing.assert_allclose(alone, answers(model, rows), rtol=1e-14, atol=1e-14)  # sums of the members


ODD_NUMBERS = st.sampled_from(
    [None, True, "3.5", " 1,200 ", "", "n/a", "many", 10**400, np.float32(0.1), [1]]
)
NUMBERS = st.floats() | st.floats(-3, 3) | st.integers(-5, 70) | ODD_NUMBERS
LEVELS = st.sampled_from(
    ["s1", " S1 ", "i2", "2t", "seen once", "(rare level 1)", "new", "", None, np.nan, 1, True, {}, "\ud800"]
)
CELLS = {name: NUMBERS if kind.is_numeric() else LEVELS for name, kind in X.schema.items()}
CELLS |= {"day": st.sampled_from(["2021-03-04", "4 March 2021", None, "never"]), "other": NUMBERS}
CHANGES = st.lists(st.one_of(st.tuples(st.just(name), cell) for name, cell in CELLS.items()), max_size=3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
@settings(max_examples=120, derandomize=True, deadline=None)
@given(changes=CHANGES)
def test_any_cells_get_the_usual_ways_answer_or_error(name, changes):
    model, row = fitted(name), DATED.row(5, named=True) | dict(changes)
    short = predict_one_row(model.model_, row)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("plainnet.estimators.base.predict_one_row", lambda *_: None)
        try:
            usual = model._predicted(row)
        except (InputError, TypeError):
            assert short is None
            return
    if short is not None:
        np.testing.assert_array_equal(short, usual)


def test_a_missing_or_loosely_named_column_is_left_to_the_usual_way():
    model, row = fitted("numbers alone"), {"size": 1.0, "cost": 2.0}
    assert model.predict({"Size": 1.0, "cost ": 2.0}) == model.predict(row) == model.predict([row])
    with pytest.raises(InputError, match="cost"):
        model.predict({"size": 1.0})


def test_threads_share_no_row():
    model, rows = fitted("blend"), X[:200].to_dicts()
    expected = [model.predict_proba(row) for row in rows]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(model.predict_proba, rows)), expected)


def test_an_answer_is_not_overwritten_by_the_next_and_a_dropped_model_is_freed():
    model, (first, second) = replace(fitted("blend").model_), X[1:3].to_dicts()
    answer = predict_one_row(model, first)
    before = answer.copy()
    assert (predict_one_row(model, second) != before).any()
    np.testing.assert_array_equal(answer, before)
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def test_a_model_with_more_codes_than_embeddings_is_refused_before_a_kernel_reads_them():
    model = fitted("categories alone").model_
    member = model.leader
    embedding, *layers = member.network.layers
    fewer = Embedding((1, sum(embedding.levels) - 1), embedding.width)
    damaged = replace(member, network=replace(member.network, layers=(fewer, *layers)))
    with pytest.raises(InvariantError, match="out of range"):
        predict_one_row(replace(model, members=(damaged,)), {"shop": "s9", "item": "i1"})


@pytest.mark.parametrize("name", CASES)
def test_a_predictor_gives_a_few_rows_what_it_gives_many(name, tmp_path):
    fitted(name).save(tmp_path / "model")
    predictor, rows = Predictor(tmp_path / "model"), CASES[name][1][:40]
    predict = predictor.predict_proba if hasattr(predictor, "classes_") else predictor.predict
    np.testing.assert_allclose(predict(rows[:3].to_dicts()), predict(rows)[:3], atol=1e-5)
    np.testing.assert_allclose(predict(rows), answers(fitted(name), rows), atol=1e-5)


def test_whole_numbers_wider_than_numpys_are_read_in_a_frame_as_in_a_dict():
    model, rows = fitted("numbers alone"), {"size": [5, 10**30], "cost": [1, 2]}
    frame = pl.DataFrame(rows, dict.fromkeys(rows, pl.Int128))
    np.testing.assert_allclose(model.predict(frame), [model.predict(row)[0] for row in frame.to_dicts()])
    assert MLPRegressor(**SMALL).fit(X.select(pl.col("store").cast(pl.Int128)), Y).n_features_in_ == 1
