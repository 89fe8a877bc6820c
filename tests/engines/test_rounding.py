"""Products with rounded factors, against PyTorch's bfloat16. Another processor emulates the instructions."""

import sys
from dataclasses import replace

import kernel_jobs
import numpy as np
import pytest
import torch
from engine_cases import CASES
from hypothesis import example, given
from hypothesis import strategies as st
from other_processors import EMULATED, process_for
from torch_oracle import random_examples, random_weights

from plainnet import MLPRegressor
from plainnet.engines.fused.layout import row_stride
from plainnet.engines.fused.matrix import CLAIM, GATE, KEEP, RECTIFY, ROW_GROUP, SCALE
from plainnet.engines.fused.memory import FEATURES, IS_X86
from plainnet.engines.fused.rounding import DEPTH_BLOCK, ROW_BLOCK
from plainnet.engines.interface import MemberState, Pass

HAS_BFLOAT16 = "avx512bf16" in FEATURES

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not IS_X86, reason="only x86 Linux ever rounds")


@pytest.fixture(scope="module")
def run():
    with process_for(None if HAS_BFLOAT16 else EMULATED) as process:
        yield lambda *job: process.submit(*job).result()


def test_the_products_compile_to_the_real_instructions():
    with process_for(None if HAS_BFLOAT16 else "AVX-512") as process:
        assert process.submit(kernel_jobs.compile_products).result() == [True] * 3


def among_nans(matrix):
    whole = np.full((len(matrix) + 2 * ROW_GROUP, row_stride(matrix.shape[1])), np.nan, np.float32)
    whole[: len(matrix), : matrix.shape[1]] = matrix
    return whole


def product(run, bias, left, right, finish, other, transposed):
    given, out = among_nans(left.T if transposed else left), among_nans(other)
    steps, shape = (1, given.shape[1]) if transposed else (given.shape[1], 1), (*other.shape, len(right))
    beyond = slice(-(-len(other) // ROW_GROUP) * ROW_GROUP, None)
    out[beyond] = 7
    operands = among_nans(bias), given, steps, among_nans(right), shape, finish, among_nans(other)
    out = run(kernel_jobs.rounded_product, out, *operands)
    assert (out[beyond] == 7).all()
    return out[: len(other), : other.shape[1]]


def rounded(matrix):
    return torch.tensor(matrix).bfloat16().double().numpy()


@given(
    shape=st.tuples(st.integers(1, 70), st.integers(1, 100), st.integers(1, 100)),
    finish=st.sampled_from([KEEP, RECTIFY, GATE, SCALE, CLAIM]),
    transposed=st.booleans(),
)
@example(shape=(ROW_BLOCK + 1, 49, 2 * DEPTH_BLOCK + 1), finish=RECTIFY, transposed=False)
@example(shape=(2 * ROW_BLOCK + 9, 64, DEPTH_BLOCK + 17), finish=GATE, transposed=True)
@example(shape=(ROW_BLOCK, 32, DEPTH_BLOCK), finish=SCALE, transposed=False)
def test_a_product_sums_its_rounded_factors(run, shape, finish, transposed):
    (rows, columns, depth), rng = shape, np.random.default_rng(0)
    left = rng.standard_normal((rows, depth), np.float32)
    bias, right, other = (rng.standard_normal((height, columns), np.float32) for height in (1, depth, rows))
    sums = bias + rounded(left) @ rounded(right)
    expected = {RECTIFY: sums.clip(min=0), GATE: 2 * sums * (other > 0), SCALE: sums * other}
    found = product(run, bias, left, right, finish, other, transposed)
    np.testing.assert_allclose(found, expected.get(finish, sums), atol=5e-4)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf])
def test_a_product_shows_a_divergence(run, value, transposed):
    left, ones = np.zeros((9, 70)), np.ones((70, 20))
    left[8, 66] = value
    found = product(run, ones[:1], left, ones, RECTIFY, ones[:9], transposed)
    assert np.isfinite(found).all(axis=1).tolist() == [True] * 8 + [False]


@pytest.mark.parametrize("case", ["everything", "long sums", "wide", "muon, embedded", "muon, wide"])
def test_rounded_steps_are_near_the_exact_ones_on_any_threads(run, case):
    (network, rule), rng = CASES[case], np.random.default_rng(0)
    first, examples = random_weights(network, rng), random_examples(network, 97, rng)

    def change(mixed_precision, threads=1):
        own = replace(rule, mixed_precision=mixed_precision)
        one_pass = Pass(np.arange(97), np.full(-(-97 // rule.batch_size), 1e-4))
        job = network, own, MemberState(first, 0), examples, one_pass, threads
        weights = run(kernel_jobs.train_where_it_may_round, *job)
        return np.concatenate([(weights[name] - first[name]).ravel() for name in first])

    exact, alone = change(False), change(True)
    assert 0 < np.linalg.norm(alone - exact) < 0.1 * np.linalg.norm(exact)
    np.testing.assert_array_equal(change(True, threads=3), alone)


@pytest.mark.parametrize(("recipe", "rounds"), [("auto", True), ("textbook", False)])
def test_the_textbook_recipe_is_never_rounded(run, recipe, rounds):
    X = np.random.default_rng(0).random((300, 20))

    def predictions(can_round):
        model = MLPRegressor(effort="quick", epochs=2, random_state=0, recipe=recipe)
        return run(kernel_jobs.fit_and_predict, model, X, X.sum(axis=1), can_round)

    assert np.array_equal(predictions(True), predictions(False)) != rounds
