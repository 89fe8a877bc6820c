import datetime as dt

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from plainnet.columns.inputs import conform_table, infer_table
from plainnet.encoders.base import Encodings, Sample
from plainnet.encoders.plan import fit_columns


def fitted(X, *encodings, **more):
    table = infer_table(X)
    schema = table.schema
    plan, rows = fit_columns(Sample(table), Encodings(*encodings, **more))
    return plan, plan.derive(rows), lambda new: plan.encode(conform_table(new, schema))


def test_z_scores_come_from_the_training_rows_only():
    training, later = np.random.default_rng(0).normal([5, -1e3], [0.1, 50], (2, 3000, 2))
    _, _, encode = fitted(training, "zscore")
    expected = StandardScaler().fit(training).transform(later + 1)
    np.testing.assert_allclose(encode(later + 1).numbers, expected, rtol=1e-6, atol=1e-6)


def test_one_hot_matches_scikit_learn_and_a_new_level_is_all_zeros():
    training = pl.DataFrame({"a": list("xyzzy"), "b": list("pqppq")})
    later = pl.DataFrame({"a": list("zw"), "b": list("rq")})
    plan, _, encode = fitted(training, "zscore", "onehot")
    expected = OneHotEncoder(handle_unknown="ignore").fit(training.to_numpy()).transform(later.to_numpy())
    np.testing.assert_array_equal(encode(later).sparse.toarray(), expected.toarray())
    assert plan.feature_names() == ["a=x", "a=y", "a=z", "b=p", "b=q"]


def test_codes_for_rare_new_and_missing_levels():
    training = pl.DataFrame({"gaps": ["a", "a", "rare", None], "none": ["b", "b", "c", "c"]})
    _, rows, encode = fitted(training, "robust", "embedding", min_level_count=2)
    assert rows.codes.tolist() == [[1, 1], [1, 1], [0, 2], [2, 2]]
    later = [{"gaps": "new", "none": None}, {"gaps": None, "none": "c"}]
    assert encode(later).codes.tolist() == encode(pl.DataFrame(later)).codes.tolist() == [[0, 0], [2, 2]]


def test_a_gap_is_filled_with_the_median_and_flagged():
    plan, rows, _ = fitted(
        pl.DataFrame({"x": [1.0, 2.0, 9.0, None], "whole": [1.0, 2.0, 3.0, 4.0]}), "robust"
    )
    assert plan.feature_names() == ["x", "whole", "x (missing)"]
    assert rows.numbers[3, 0] == rows.numbers[1, 0]
    assert rows.numbers[:, 2].tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("encoding", ["piecewise", "robust", "zscore"])
def test_a_column_that_never_varied_has_no_effect(encoding):
    _, _, encode = fitted(np.array([[0.1, np.nan]] * 30), encoding)
    assert encode(np.array([[1e6, 7.0]])).numbers.tolist() == [[0, 0]]


def test_a_rare_value_that_the_quantile_sample_may_miss_still_counts():
    columns = np.zeros((400_000, 8), np.float32)
    columns[np.arange(8) * 1000, np.arange(8)] = 1
    _, rows, _ = fitted(columns, "piecewise")
    assert (rows.numbers.max(axis=0) > 1).all()


def test_dates_become_a_trend_and_the_cycles_that_vary():
    days = [dt.datetime(2023, 1, 2) + dt.timedelta(days=day) for day in range(800)]  # from a Monday
    plan, rows, _ = fitted(pl.DataFrame({"when": days}), "zscore")
    assert plan.feature_names() == ["when (days)", "when (time of year)", "when (weekday)"]
    assert np.corrcoef(rows.numbers[:, 2], [day.weekday() for day in days])[0, 1] == pytest.approx(1)
    assert rows.numbers[100, 1] == pytest.approx(rows.numbers[465, 1], abs=0.01)


@given(arrays(np.float64, (60, 2), elements=st.floats(-1e15, 1e15) | st.just(np.nan)), st.integers(2, 40))
def test_robust_numbers_are_bounded_and_keep_their_order(values, bins):
    plan, rows, encode = fitted(values, "piecewise", bins=bins)
    assert np.abs(rows.numbers).max() <= 3
    assert all(len(knots) <= bins + 1 for knots in plan.inputs.knots)
    rising = np.repeat(np.array([-1e300, -5, 0, 1e-3, 7, 1e300])[:, None], 2, axis=1)
    assert (np.diff(encode(rising).numbers[:, :2], axis=0) >= -1e-15).all()  # but for rounding
