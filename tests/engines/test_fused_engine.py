"""Threads, state, guards, and other processors."""

import os
import platform
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from engine_cases import CASES, mlp
from torch_oracle import kept, random_examples, random_weights

from plainnet.encoders.rows import Inputs
from plainnet.engines.fused import engine as engine_module
from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.interface import MemberState, Pass, StepRule
from plainnet.support.errors import InvariantError

LENGTH = 97


def start(case, members=1):
    network, rule = CASES[case]
    rng = np.random.default_rng(0)
    states = [MemberState(random_weights(network, rng), seed) for seed in range(members)]
    return network, rule, states, random_examples(network, LENGTH, rng)


def train(engine, rule, examples, members, epochs):
    chunk, rates = engine.load(examples), np.full(-(-LENGTH // rule.batch_size), 0.01)
    for epoch in epochs:
        order = np.random.default_rng(epoch).permutation(LENGTH)
        engine.train(chunk, dict.fromkeys(range(members), Pass(order, rates)))
    engine.close()
    return [engine.weights(member) for member in range(members)]


@pytest.mark.parametrize(("members", "threads"), [(1, 2), (1, 3), (3, 2), (2, 4)])
@pytest.mark.parametrize("case", ["everything", "sparse, lazy rule", "relu", "deep"])
def test_teams_and_parallel_members_give_the_very_same_weights(case, members, threads, monkeypatch):
    monkeypatch.setattr(engine_module, "_STEP_WORK_PER_WORKER", 1)  # so that even these networks get teams
    monkeypatch.setattr(engine_module, "WORTH_A_THREAD", 1)
    network, rule, states, examples = start(case, members)
    alone = train(FusedEngine(network, rule, states), rule, examples, members, range(3))
    together = train(FusedEngine(network, rule, states, threads), rule, examples, members, range(3))
    np.testing.assert_equal(together, alone)


@pytest.mark.parametrize("case", ["everything", "softmax"])
def test_a_new_engine_carries_on_exactly_from_a_state(case):
    network, rule, states, examples = start(case)
    unbroken = train(FusedEngine(network, rule, states), rule, examples, 1, range(4))
    first = FusedEngine(network, rule, states)
    train(first, rule, examples, 1, range(2))
    np.testing.assert_equal(
        train(FusedEngine(network, rule, [first.state(0)]), rule, examples, 1, [2, 3]), unbroken
    )


def test_recall_returns_only_remembered_members():
    network, rule, states, examples = start("everything", members=2)
    engine = FusedEngine(network, rule, states)
    engine.remember([0])
    trained = train(engine, rule, examples, 2, [0])
    engine.recall()
    np.testing.assert_equal([engine.weights(0), engine.weights(1)], [states[0].weights, trained[1]])


def test_dropout_masks_have_their_rate_and_no_pattern():
    masks = np.array([kept(seed=3, step=step, stream=0, shape=(64, 100), dropout=0.3) for step in range(50)])
    assert masks.mean() == pytest.approx(0.7, abs=0.005)
    for axis in range(3):
        assert abs(np.corrcoef(masks.ravel(), np.roll(masks, 1, axis).ravel())[0, 1]) < 0.01


def test_a_dead_units_moments_reach_zero_rather_than_denormals():
    network, rule = mlp(Inputs(2), (4,), 1), StepRule(1)
    rng = np.random.default_rng(0)
    weights = random_weights(network, rng) | {"bias0": np.full(4, -100, np.float32)}
    moments = {name: np.full_like(array, 1e-36) for name, array in weights.items()}
    engine = FusedEngine(network, rule, [MemberState(weights, 0, 1, moments, moments)])
    train(engine, rule, random_examples(network, LENGTH, rng), 1, [0])
    assert not engine.state(0).first_moments["weight0"].any()
    assert np.float32(1e-38) / np.float32(100) > 0  # the caller's own arithmetic is left as it was


def test_indexes_are_checked_before_a_kernel_sees_them():
    network, rule, states, examples = start("everything")
    engine, rows = FusedEngine(network, rule, states), examples.rows
    for broken, message in [
        (replace(examples, rows=replace(rows, codes=rows.codes + 1)), "code is out of range"),
        (replace(examples, rows=replace(rows, codes=rows.codes - 1)), "code is out of range"),
        (replace(examples, rows=replace(rows, numbers=rows.numbers[:, 1:])), "network's shape"),
        (replace(examples, targets=examples.targets + 1), "class index is out of range"),
    ]:
        with pytest.raises(InvariantError, match=message):
            engine.load(broken)
    for row in (-1, LENGTH):
        with pytest.raises(InvariantError, match="row number is out of range"):
            engine.train(engine.load(examples), {0: Pass(np.array([row]), np.ones(1))})


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="the targets are x86 processors")
@pytest.mark.parametrize(
    ("processor", "features", "lanes"), [("haswell", "+avx,+avx2,+fma", 8), ("generic", "", 4)]
)
def test_the_kernels_follow_torch_on_other_processors(processor, features, lanes):
    tests = Path(__file__).with_name("test_fused_against_torch.py")
    program = (
        "import sys, pytest; from plainnet.engines.fused.vector import LANES;"
        f"assert LANES == {lanes}; sys.exit(pytest.main(['-q', '-p', 'no:cacheprovider', {str(tests)!r}]))"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features}
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
