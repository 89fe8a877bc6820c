from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from sklearn.model_selection import TimeSeriesSplit

from plainnet.datasets.arguments import read_dataset
from plainnet.datasets.resampling import cross_validation_folds, member_folds
from plainnet.training.networks.course import Rates
from plainnet.training.networks.feeds import shuffled


@given(
    st.lists(st.integers(1, 60), min_size=2, max_size=6).filter(lambda counts: sum(counts) >= 20),
    st.integers(0, 99),
)
def test_five_fifths_hold_each_row_out_once_with_every_class_spread_evenly(counts, seed):
    classes = np.repeat(np.arange(len(counts)), counts)
    data = read_dataset(np.arange(len(classes))[:, None], classes, True)
    folds = member_folds(data, 5, 0.2, seed).of(data)
    assert sorted(np.concatenate([fold.validation for fold in folds])) == list(range(len(classes)))
    for fold in folds:
        assert sorted([*fold.training, *fold.validation]) == list(range(len(classes)))
        held_out = np.bincount(classes[fold.validation], minlength=len(counts))
        assert (np.abs(held_out - np.array(counts) / 5) <= 1).all()


def test_a_group_is_never_split():
    groups = np.random.default_rng(0).integers(0, 30, 500)
    data = read_dataset(groups[:, None], groups, False, groups=groups)
    for fold in member_folds(data, 4, 0.25, 1).of(data):
        assert not set(groups[fold.training]) & set(groups[fold.validation])
        assert 90 < len(fold.validation) < 160


@pytest.mark.parametrize("schedule", ["linear", "cosine"])
def test_a_schedule_warms_up_for_a_tenth_and_then_falls_to_zero(schedule):
    factors = np.concatenate(
        [Rates(1.0, schedule).of_steps(first, 250, 1000) for first in range(0, 1000, 250)]
    )
    progress = (np.arange(1000) + 0.5) / 1000
    falling = (progress - 0.1) / 0.9
    expected = 1 - falling if schedule == "linear" else (1 + np.cos(np.pi * falling)) / 2
    np.testing.assert_allclose(factors, np.where(progress < 0.1, progress / 0.1, expected), atol=1e-12)


def test_every_order_is_equally_likely():
    orders = Counter(tuple(shuffled(np.arange(4), seed=2**32 - 1, epoch=epoch)) for epoch in range(6000))
    assert len(orders) == 24
    assert chisquare(list(orders.values())).pvalue > 0.001


@given(st.integers(2, 6), st.integers(7, 60))
def test_folds_by_time_are_scikit_learns_over_the_distinct_times(count, days):
    day = np.random.default_rng(days).permutation(np.arange(2 * days) // 2)
    data = read_dataset({"day": day}, np.sin(day), False, time_by="day")
    expected = TimeSeriesSplit(count).split(np.arange(days))
    for fold, (earlier, later) in zip(cross_validation_folds(data, count, 0).of(data), expected, strict=True):
        assert (set(day[fold.training]), set(day[fold.validation])) == (set(earlier), set(later))


@given(st.integers(2, 7), st.integers(7, 40), st.integers(0, 99))
def test_cross_validation_holds_each_group_out_once_and_no_fold_is_empty(count, groups, seed):
    group = np.append(np.arange(groups), np.random.default_rng(seed).zipf(1.5, 200) % groups)
    data = read_dataset(np.arange(len(group))[:, None], group % 2, True, groups=group)
    folds = cross_validation_folds(data, count, seed).of(data)
    assert sorted(np.concatenate([fold.validation for fold in folds])) == list(range(len(group)))
    for fold in folds:
        assert len(fold.validation) and not set(group[fold.training]) & set(group[fold.validation])
