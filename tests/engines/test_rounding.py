"""Products with rounded factors, against PyTorch's bfloat16."""

from dataclasses import replace

import numba
import numpy as np
import pytest
import torch
from engine_cases import CASES
from hypothesis import example, given
from hypothesis import strategies as st
from torch_oracle import random_examples, random_weights

from plainnet import MLPRegressor
from plainnet.engines.fused import engine as engine_module
from plainnet.engines.fused import workspace
from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.fused.layout import row_stride
from plainnet.engines.fused.matrix import CLAIM, GATE, KEEP, RECTIFY, ROW_GROUP, SCALE
from plainnet.engines.fused.memory import FEATURES, floats
from plainnet.engines.fused.rounding import DEPTH_BLOCK, ROW_BLOCK, multiply_rounded
from plainnet.engines.interface import MemberState, Pass
from plainnet.support.parts import prepare

pytestmark = pytest.mark.skipif("avx512bf16" not in FEATURES, reason="needs a processor with bfloat16")


@numba.njit
def run(out, bias, left, steps, right, shape, finish, other):
    stride, at = out.shape[1], (out.ctypes.data, bias.ctypes.data, left.ctypes.data, right.ctypes.data)
    operands = (floats(at[0]), stride, floats(at[1]), 0, floats(at[2]), steps[0], steps[1], floats(at[3]))
    multiply_rounded(*operands, stride, *shape, finish, floats(other.ctypes.data), 2.0)


def among_nans(matrix):
    whole = np.full((len(matrix) + 2 * ROW_GROUP, row_stride(matrix.shape[1])), np.nan, np.float32)
    whole[: len(matrix), : matrix.shape[1]] = matrix
    return whole


def product(bias, left, right, finish, other, transposed):
    prepare([multiply_rounded])
    given, out = among_nans(left.T if transposed else left), among_nans(other)
    steps, shape = (1, given.shape[1]) if transposed else (given.shape[1], 1), (*other.shape, len(right))
    beyond = out[-(-len(other) // ROW_GROUP) * ROW_GROUP :]
    beyond[:] = 7
    run(out, among_nans(bias), given, steps, among_nans(right), shape, finish, among_nans(other))
    assert (beyond == 7).all()
    return out[: len(other), : other.shape[1]]


def rounded(matrix):
    return torch.tensor(matrix).bfloat16().double().numpy()


@given(
    shape=st.tuples(st.integers(1, 70), st.integers(1, 100), st.integers(1, 100)),
    finish=st.sampled_from([KEEP, RECTIFY, GATE, SCALE, CLAIM]),
    transposed=st.booleans(),
)
@example((ROW_BLOCK + 1, 49, 2 * DEPTH_BLOCK + 1), RECTIFY, False)
@example((2 * ROW_BLOCK + 9, 64, DEPTH_BLOCK + 17), GATE, True)
@example((ROW_BLOCK, 32, DEPTH_BLOCK), SCALE, False)
def test_a_product_sums_its_rounded_factors(shape, finish, transposed):
    (rows, columns, depth), rng = shape, np.random.default_rng(0)
    left = rng.standard_normal((rows, depth), np.float32)
    bias, right, other = (rng.standard_normal((height, columns), np.float32) for height in (1, depth, rows))
    sums = bias + rounded(left) @ rounded(right)
    expected = {RECTIFY: sums.clip(min=0), GATE: 2 * sums * (other > 0), SCALE: sums * other}
    found = product(bias, left, right, finish, other, transposed)
    np.testing.assert_allclose(found, expected.get(finish, sums), atol=5e-4)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf])
def test_a_product_shows_a_divergence(value, transposed):
    left, ones = np.zeros((9, 70)), np.ones((70, 20))
    left[8, 66] = value
    found = product(ones[:1], left, ones, RECTIFY, ones[:9], transposed)
    assert np.isfinite(found).all(axis=1).tolist() == [True] * 8 + [False]


@pytest.mark.parametrize("case", ["everything", "long sums", "wide", "muon, embedded", "muon, wide"])
def test_rounded_steps_are_near_the_exact_ones_on_any_threads(case, monkeypatch):
    monkeypatch.setattr(workspace, "CAN_ROUND", True)
    monkeypatch.setattr(engine_module, "_STEP_WORK_PER_WORKER", 1)  # so that even these networks get teams
    monkeypatch.setattr(engine_module, "WORTH_A_THREAD", 1)
    (network, rule), rng = CASES[case], np.random.default_rng(0)
    first, examples = random_weights(network, rng), random_examples(network, 97, rng)

    def change(mixed_precision, threads=1):
        own = replace(rule, mixed_precision=mixed_precision)
        engine = FusedEngine(network, own, [MemberState(first, 0)], threads)
        rates = np.full(-(-97 // rule.batch_size), 1e-4)
        engine.train(engine.load(examples), {0: Pass(np.arange(97), rates)})
        engine.close()
        return np.concatenate([(engine.weights(0)[name] - first[name]).ravel() for name in first])

    exact, alone = change(False), change(True)
    assert 0 < np.linalg.norm(alone - exact) < 0.1 * np.linalg.norm(exact)
    np.testing.assert_array_equal(change(True, threads=3), alone)


@pytest.mark.parametrize(("recipe", "rounds"), [("auto", True), ("textbook", False)])
def test_the_textbook_recipe_is_never_rounded(recipe, rounds, monkeypatch):
    X = np.random.default_rng(0).random((300, 20))

    def predictions(can_round):
        monkeypatch.setattr(workspace, "CAN_ROUND", can_round)
        model = MLPRegressor(effort="quick", epochs=2, random_state=0, recipe=recipe)
        return model.fit(X, X.sum(axis=1)).predict(X)

    assert np.array_equal(predictions(True), predictions(False)) != rounds
