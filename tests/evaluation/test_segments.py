"""Dividing rows by a column, and finding the worst slices."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plainnet.columns.inputs import infer_table
from plainnet.evaluation.metrics import Answers
from plainnet.evaluation.segments import MISSING, Divider
from plainnet.evaluation.slices import worst_slices
from plainnet.model.target import RegressionTarget

ROWS = 2000
RNG = np.random.default_rng(0)
FRAME = pl.DataFrame(
    {
        "age": RNG.integers(18, 90, ROWS),
        "income": np.where(RNG.random(ROWS) < 0.1, np.nan, RNG.lognormal(8, 1, ROWS)),
        "town": RNG.choice(list("abcdefgh"), ROWS),
    }
)
TABLE = infer_table(FRAME)


def slices_for(errors, groups=None):
    answers = Answers.of(RegressionTarget(), errors[:, None], np.zeros(1))
    return [(segment.column, segment.name) for segment in worst_slices(TABLE, answers, groups)]


def holds(name, values):
    """Which of the values the segment's name says that it has."""
    words = name.split()
    if name == MISSING:
        return np.isnan(values)
    if len(words) == 1:
        return ~np.isnan(values) if name == "any" else values == values.dtype.type(name)
    is_in = np.ones(len(values), bool) if words[0] == "under" else values >= values.dtype.type(words[0])
    return is_in & (values < values.dtype.type(words[-1])) if "under" in words else is_in


@given(
    st.lists(st.floats(width=32, allow_infinity=False), min_size=1, max_size=20),
    st.sampled_from([0, 1e-6, 1, 1e12]),
    st.sampled_from([np.float32, np.float64]),
    st.none() | st.lists(st.floats(-2, 2), min_size=1, max_size=3),
)
def test_segments_part_the_rows_and_are_what_their_names_say(odd, scale, dtype, cuts):
    values = np.concatenate([odd, scale * np.random.default_rng(0).normal(size=60)]).astype(dtype)
    segments = Divider("x", values).segments(cuts)
    assert sorted(np.concatenate([segment.rows for segment in segments])) == list(range(len(values)))
    for segment in segments:
        assert np.flatnonzero(holds(segment.name, values)).tolist() == segment.rows.tolist()


def test_levels_come_commonest_first_and_the_rarest_of_very_many_are_pooled():
    cells = pl.Series([*map(str, range(1005)), "7", None])
    sizes = [(segment.name, len(segment.rows)) for segment in Divider("x", cells).segments()]
    assert [sizes[0], *sizes[-2:]] == [("7", 2), ("(the 5 rarest)", 5), (MISSING, 1)]


@pytest.mark.parametrize(
    ("is_bad", "expected"),
    [
        (pl.col("town") == "c", ("town", "c")),
        (pl.col("income").is_nan(), ("income", MISSING)),
        (pl.col("age") < 33, ("age", "under 33")),
    ],
)
def test_a_slice_with_twice_the_error_is_found_and_no_other(is_bad, expected):
    errors = np.random.default_rng(1).normal(size=ROWS) * (1 + FRAME.select(is_bad).to_series().to_numpy())
    assert slices_for(errors) == [expected]


def test_noise_has_no_worst_slice_even_with_long_tails():
    rng = np.random.default_rng(2)
    draws = [rng.normal(size=ROWS) for _ in range(30)] + [rng.standard_t(2, ROWS) for _ in range(30)]
    assert sum(bool(slices_for(errors)) for errors in draws) <= 1


def test_one_bad_group_does_not_make_a_slice_reliably_bad():
    is_c = (FRAME["town"] == "c").to_numpy()
    errors = np.random.default_rng(3).normal(size=ROWS) * (1 + 2 * is_c)
    assert slices_for(errors) == [("town", "c")]
    assert slices_for(errors, groups=np.where(is_c, -1, np.arange(ROWS))) == []
