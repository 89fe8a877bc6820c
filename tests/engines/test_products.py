"""The two matrix products, and the search for a number's bin, against NumPy."""

import numba
import numpy as np
import pytest
from engine_cases import mlp
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_oracle import random_weights

from plainnet.encoders.rows import Inputs, Rows
from plainnet.engines.fused.layout import round_up, row_stride
from plainnet.engines.fused.matrix import CLAIM, GATE, KEEP, RECTIFY, SCALE, multiply
from plainnet.engines.fused.memory import floats
from plainnet.engines.fused.predictor import CompiledNetworks
from plainnet.engines.fused.skipping import STRIP, multiply_skipping
from plainnet.support.parts import prepare


@numba.njit
def run(skipping, out, bias, left, steps, right, shape, finish, other):
    stride, at = out.shape[1], (out.ctypes.data, bias.ctypes.data, left.ctypes.data, right.ctypes.data)
    operands = (floats(at[0]), stride, floats(at[1]), 0, floats(at[2]), steps[0], steps[1], floats(at[3]))
    rest = (stride, shape[0], shape[1], shape[2], finish, floats(other.ctypes.data), 2.0)
    multiply_skipping(*(operands + rest)) if skipping else multiply(*(operands + rest))


def padded(matrix, fill=0.0):
    whole = np.full((round_up(len(matrix), 8), row_stride(matrix.shape[1])), fill, np.float32)
    whole[: len(matrix), : matrix.shape[1]] = matrix
    return whole


def product(skipping, bias, left, right, finish, other, transposed=False):
    prepare([multiply, multiply_skipping])
    given = padded(left.T if transposed else left, fill=3.0)  # what lies beyond it must not be read as terms
    steps, out = (1, given.shape[1]) if transposed else (given.shape[1], 1), padded(other)
    shape = (*other.shape, len(right))
    run(skipping, out, padded(bias), given, steps, padded(right), shape, finish, padded(other))
    return out[: len(other), : other.shape[1]]


@settings(max_examples=150)
@given(
    shape=st.tuples(st.integers(1, 140), st.integers(STRIP - 9, 3 * STRIP), st.integers(1, 200)),
    share=st.sampled_from([0.0, 0.05, 0.5, 0.7, 1.0]),
    finish=st.sampled_from([KEEP, RECTIFY, GATE, SCALE, CLAIM]),
    transposed=st.booleans(),
)
def test_passing_over_zeros_changes_no_float(shape, share, finish, transposed):
    (rows, columns, depth), rng = shape, np.random.default_rng(0)
    left = rng.normal(size=(rows, depth)) * (rng.random((rows, depth)) < share)
    bias, right, other = (rng.normal(size=(height, columns)) for height in (1, depth, rows))
    whole, skipped = (product(each, bias, left, right, finish, other, transposed) for each in (False, True))
    sums = bias + left @ right
    expected = {RECTIFY: sums.clip(min=0), GATE: 2 * sums * (other > 0), SCALE: sums * other}
    np.testing.assert_allclose(whole, expected.get(finish, sums), atol=2e-4)
    np.testing.assert_array_equal(skipped, whole)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_nan_is_not_passed_over(transposed):
    left, ones = np.zeros((9, 70)), np.ones((70, STRIP))
    left[8, 66] = np.nan
    found = product(True, ones[:1], left, ones, RECTIFY, ones[:9], transposed)
    assert np.isnan(found).any(axis=1).tolist() == [False] * 8 + [True]


@pytest.mark.parametrize("bins", [1, 2, 8, 9, 64, 65, 72, 73, 128, 137, 300])
def test_a_number_finds_its_bin_among_any_count(bins):
    rng = np.random.default_rng(bins)
    knots = np.sort(rng.choice(np.linspace(-3, 3, 2000), bins + 1, replace=False)).astype(np.float32)
    network = mlp(Inputs(1, (knots,)), (), 1, width=4)
    weights = random_weights(network, rng)
    numbers = np.concatenate([knots, (knots[1:] + knots[:-1]) / 2, [-9, 9]], dtype=np.float32)[:, None]
    rows = Rows(len(numbers), numbers)
    found = CompiledNetworks(network, [weights]).outputs(rows)[0]
    np.testing.assert_allclose(found, network.forward(weights, rows), atol=1e-4)


@pytest.mark.parametrize(("inputs", "hidden"), [(1, (3,)), (64, (64, 65)), (200, (130, 219, 16))])
def test_a_batch_of_one_row_gets_the_floats_that_it_gets_among_others(inputs, hidden):
    rng = np.random.default_rng(inputs)
    network = mlp(Inputs(inputs), hidden, 2)
    compiled = CompiledNetworks(network, [random_weights(network, rng) for _ in range(2)])
    numbers = (rng.normal(size=(9, inputs)) * (rng.random((9, inputs)) < 0.7)).astype(np.float32)
    among_others = compiled.outputs(Rows(9, numbers))
    row, alone = np.zeros((1, inputs), np.float32), np.empty((2, 1, 2), np.float32)
    predict = compiled.bound(Rows(1, row), alone)
    for at in range(9):
        row[:] = numbers[at]
        predict()
        np.testing.assert_array_equal(alone[:, 0], among_others[:, at])
