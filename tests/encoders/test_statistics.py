from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from plainnet.encoders.ledgers import Ledgers, crossing_keys
from plainnet.encoders.outcomes import Outcomes
from plainnet.encoders.rows import Rows
from plainnet.encoders.statistics import StatisticsEncoder

CROSSINGS = np.array([[0, 0], [1, 1], [0, 1]])
CODES = np.random.default_rng(0).integers(1, 12, size=(600, 2)).astype(np.int32)
Y = np.random.default_rng(1).normal(size=600) + CODES[:, 0] % 3


def fitted(y=Y, weights=None, groups=None, codes=CODES):
    units = np.arange(len(y)) if groups is None else groups
    turns = np.random.default_rng(0).permutation(len(y))[units].astype(float)
    weights = np.ones(len(y)) if weights is None else weights
    rows = Outcomes(codes, csr_array(y[:, None]), weights, turns, np.zeros((0, len(y)), bool))
    ledgers = Ledgers(
        SimpleNamespace(rows=len(y), sample=rows, chunks=[rows]), partial(crossing_keys, crossings=CROSSINGS)
    )
    encoder = StatisticsEncoder(("a", "b"), *ledgers.final_statistics(), CROSSINGS)
    (features,) = ledgers.training_features(rows)
    return lambda codes: encoder.encode(Rows(len(codes), codes=codes)), features


def test_counts_and_means_are_a_groupby_up_to_scale():
    statistics, _ = fitted()
    found = statistics(CODES) - statistics(np.array([[99, 99]], np.int32))
    frame = pd.DataFrame({"a": CODES[:, 0], "b": CODES[:, 1], "y": Y - Y.mean()})
    expected = []
    for keys in (["a"], ["b"], ["a", "b"]):
        count, total = (frame.groupby(keys).y.transform(how) for how in ("size", "sum"))
        expected += [np.log1p(count), total / (count + 3)]
    expected = np.column_stack(expected)
    np.testing.assert_allclose(
        found / found.std(axis=0), expected / expected.std(axis=0), rtol=1e-3, atol=1e-3
    )


@pytest.mark.parametrize("size", [1, 5])
def test_a_rows_features_ignore_its_own_target_and_its_groups(size):
    groups = np.arange(600) // size
    y = np.random.default_rng(2).normal(size=groups.max() + 1)[groups]
    codes = np.column_stack([groups, groups]).astype(np.int32)
    statistics, features = fitted(y, None, groups if size > 1 else None, codes)
    assert not features.any()  # each level is seen only in its own row or group
    assert not statistics(codes).any()


def test_training_features_do_not_know_a_noise_target():
    noise = np.random.default_rng(3).normal(size=600)
    statistics, features = fitted(noise)
    assert np.corrcoef(statistics(CODES)[:, -1], noise)[0, 1] > 0.3  # what a leak looks like
    assert abs(np.corrcoef(features[:, -1], noise)[0, 1]) < 0.12


def test_a_training_row_sees_only_the_rows_before_it():
    """A mean of all the others, beside the level's total, would give its own target away."""
    _, features = fitted()
    frame = pd.DataFrame(
        {"level": CODES[:, 0], "y": Y - Y.mean(), "count": features[:, 0], "mean": features[:, 1]}
    )
    frame = frame.sort_values("count")
    count, total = frame.groupby("level").cumcount(), frame.groupby("level").y.cumsum() - frame.y
    for found, expected in ((frame["count"], np.log1p(count)), (frame["mean"], total / (count + 3))):
        np.testing.assert_allclose(found, (expected - expected.mean()) / expected.std(ddof=0), atol=1e-4)


def test_the_unit_of_the_weights_does_not_matter():
    weights = np.random.default_rng(4).random(600)
    np.testing.assert_allclose(fitted(weights=weights)[1], fitted(weights=weights / 1000)[1], atol=1e-5)
