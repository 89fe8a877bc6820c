"""The two engines are held to each other step for step. They draw the same masks, so dropout can stay on."""

import _thread
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from engine_cases import CASES, mlp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from torch_oracle import ACTIVATIONS, random_examples, random_weights

from plainnet.encoders.rows import Inputs
from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.interface import MemberState, Pass, StepRule
from plainnet.engines.torch import engine as torch_engine
from plainnet.engines.torch.engine import TorchEngine
from plainnet.support.errors import InvariantError

pytestmark = pytest.mark.parametrize("device", ["cpu", "cuda"][: 1 + torch.cuda.is_available()])


def start(network, count, rng, own_rates=False):
    return [
        MemberState(
            random_weights(network, rng),
            seed=2**32 - 1 - index,
            sparse_rates=rng.uniform(0, 30, network.reads["sparse"]).astype("f4") if own_rates else None,
        )
        for index in range(count)
    ]


def random_passes(rule, length, lengths, rng):
    return {
        index: Pass(rng.permutation(length)[:count], rng.uniform(0.001, 0.005, -(-count // rule.batch_size)))
        for index, count in lengths.items()
    }


def assert_same_totals(found, expected):
    assert found.keys() == expected.keys()
    for index, totals in expected.items():
        for name, value in vars(totals).items():
            if value is not None:
                np.testing.assert_allclose(getattr(found[index], name), value, 2e-4, 1e-6, err_msg=name)


def assert_same_state(found, expected, rtol=1e-4, atol=5e-5):
    """Adam magnifies the rounding of a gradient near its ε. One step moves a weight by 0.001 or more."""
    assert (found.seed, found.steps) == (expected.seed, expected.steps)
    np.testing.assert_array_equal(found.sparse_rates, expected.sparse_rates)
    for part in ("weights", "first_moments", "second_moments"):
        arrays, expected_arrays = getattr(found, part) or {}, getattr(expected, part) or {}
        assert arrays.keys() == expected_arrays.keys()
        for name, array in expected_arrays.items():
            np.testing.assert_allclose(arrays[name], array, rtol, atol, err_msg=f"{part} {name}", strict=True)


def follow_fused(device, network, rule, examples, epochs, own_rates=False):
    """`epochs` holds, for each, how many rows each member trains on."""
    rng, length = np.random.default_rng(0), examples.rows.length
    members = start(network, len(epochs[0]), rng, own_rates)
    fused, engine = FusedEngine(network, rule, members), TorchEngine(network, rule, members, device)
    fused_chunk, chunk = fused.load(examples), engine.load(examples)
    for lengths in epochs:
        passes = random_passes(rule, length, lengths, rng)
        assert_same_totals(engine.train(chunk, passes), fused.train(fused_chunk, passes))
    for index in range(len(members)):
        states = engine.state(index), fused.state(index)
        # Without momentum, torch.optim keeps no buffer.
        assert_same_state(*(each if rule.momentum else replace(each, first_moments=None) for each in states))
    rows = {index: work.order for index, work in passes.items()}
    assert_same_totals(engine.score(chunk, rows), fused.score(fused_chunk, rows))
    outputs = engine.outputs(chunk, rows)
    for index, expected in fused.outputs(fused_chunk, rows).items():
        np.testing.assert_allclose(outputs[index], expected, atol=5e-5, strict=True)
    engine.close()


@pytest.mark.parametrize("case", CASES)
def test_one_member_without_dropout(device, case):
    network, rule = CASES[case]
    rule = replace(rule, dropout=(), sparse_dropout=0.0, category_dropout=0.0)
    examples = random_examples(network, 97, np.random.default_rng(1))
    follow_fused(device, network, rule, examples, [{0: 97}] * 3)


# Members end at different steps, on short batches, and stop one by one.
UNEVEN = [{0: 97, 1: 64, 2: 5}, {0: 50, 1: 97, 2: 97}, {0: 97, 2: 33}, {2: 97}]


@pytest.mark.parametrize("case", CASES)
def test_uneven_members_with_dropout_and_sample_weights(device, case):
    network, rule = CASES[case]
    examples = random_examples(network, 97, np.random.default_rng(1), weighted=True)
    if network.objective.metric == "mae":
        examples = replace(examples, target_units=1e60 * np.arange(1.0, 1 + network.objective.target_width))
    follow_fused(device, network, rule, examples, UNEVEN)


@pytest.mark.parametrize("case", ["sparse, lazy rule", "sparse, lazy momentum", "everything"])
def test_sparse_columns_with_rates_of_their_own(device, case):
    network, rule = CASES[case]
    examples = random_examples(network, 97, np.random.default_rng(1), weighted=True)
    follow_fused(device, network, rule, examples, UNEVEN, own_rates=True)


@pytest.mark.parametrize("case", ["sparse, dense rule", "sparse, lazy rule"])
@pytest.mark.parametrize("full_rows", [[], [3], [0, 96]])
def test_sparse_rows_that_are_empty_or_full_or_store_zeros(device, case, full_rows):
    network, rule = CASES[case]
    examples = random_examples(network, 97, np.random.default_rng(1))
    values = np.zeros((97, network.reads["sparse"]), np.float32)
    values[full_rows] = 0.1
    sparse = csr_array(values)
    sparse.data[::3] = 0
    follow_fused(device, network, rule, replace(examples, rows=replace(examples.rows, sparse=sparse)), UNEVEN)


def test_blocks_of_one_step_and_scoring_in_pieces(device, monkeypatch):
    monkeypatch.setattr(torch_engine, "_STEPS_PER_BLOCK", 1)
    monkeypatch.setattr(torch_engine, "_FORWARD_VALUES", 20_000)
    network, rule = CASES["everything"]
    examples = random_examples(network, 97, np.random.default_rng(1))
    follow_fused(device, network, replace(rule, lazy_sparse=True), examples, UNEVEN)


@given(
    numbers=st.integers(1, 40),
    hidden=st.lists(st.integers(1, 70), max_size=3),
    outputs=st.integers(1, 20),
    activation=st.sampled_from(sorted(ACTIVATIONS)),
    batch_size=st.integers(4, 100),
    lengths=st.lists(st.integers(1, 150), min_size=1, max_size=3),
)
def test_any_shape(device, numbers, hidden, outputs, activation, batch_size, lengths):
    network = mlp(Inputs(numbers), tuple(hidden), outputs, activation)
    rule = StepRule(batch_size, "sgd", dropout=(0.25,) * len(hidden))
    examples = random_examples(network, 150, np.random.default_rng(1))
    follow_fused(device, network, rule, examples, [dict(enumerate(lengths))] * 2)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_run_repeats_to_the_bit_even_when_carried_on_by_a_new_engine(device, lazy):
    network, rule = CASES["everything"]
    rule, rng = replace(rule, lazy_sparse=lazy, batch_size=256), np.random.default_rng(0)
    members, examples = start(network, 2, rng), random_examples(network, 1500, rng)
    epochs = [random_passes(rule, 1500, {0: 1500, 1: 1100}, rng) for _ in range(4)]

    def carry_on(states, epochs):
        with closing(TorchEngine(network, rule, states, device)) as engine:
            for passes in epochs:
                engine.train(engine.load(examples), passes)  # a new chunk, at another address
            return [engine.state(index) for index in range(2)]

    unbroken, resumed = carry_on(members, epochs), carry_on(carry_on(members, epochs[:2]), epochs[2:])
    for found, expected in zip(resumed, unbroken, strict=True):
        assert_same_state(found, expected, rtol=0, atol=0)


def test_recall_returns_only_remembered_members(device):
    network, rule = CASES["everything"]
    rng = np.random.default_rng(0)
    members = start(network, 2, rng)
    engine = TorchEngine(network, rule, members, device)
    chunk = engine.load(random_examples(network, 97, rng))
    engine.remember([1])
    engine.train(chunk, random_passes(rule, 97, {0: 97, 1: 97}, rng))
    trained = [engine.weights(0), engine.weights(1)]
    engine.recall()
    for name, first in members[1].weights.items():
        assert not np.array_equal(trained[1][name], first)
        np.testing.assert_array_equal(engine.weights(1)[name], first)
        np.testing.assert_array_equal(engine.weights(0)[name], trained[0][name])


def test_no_rows_and_wrong_rows(device):
    network, rule = CASES["binary"]
    rng, nothing = np.random.default_rng(0), np.zeros(0, np.int64)
    engine = TorchEngine(network, rule, start(network, 1, rng), device)
    chunk = engine.load(random_examples(network, 10, rng))
    assert engine.train(chunk, {0: Pass(nothing, np.zeros(0))})[0].weight == 0
    assert engine.score(chunk, {0: nothing})[0].weight == 0
    assert engine.outputs(chunk, {0: nothing})[0].shape == (0, 1)
    for row in (-1, 10):
        with pytest.raises(InvariantError, match="out of range"):
            engine.train(chunk, {0: Pass(np.array([row]), np.ones(1))})
    with pytest.raises(InvariantError, match="one learning rate"):
        engine.train(chunk, {0: Pass(np.arange(10), np.ones(2))})


def test_ctrl_c_ends_an_epoch_and_leaves_the_device_usable(device):
    network, rule = CASES["batch of one"]
    rng = np.random.default_rng(0)
    examples, steps = random_examples(network, 10, rng), 1_000_000
    with closing(TorchEngine(network, rule, start(network, 1, rng), device)) as engine:
        chunk, work = engine.load(examples), Pass(np.zeros(steps, np.int64), np.zeros(steps))
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.5, _thread.interrupt_main).start()
            engine.train(chunk, {0: work})
        assert 0 < engine.state(0).steps < steps
    follow_fused(device, network, rule, examples, [{0: 10}] * 3)
