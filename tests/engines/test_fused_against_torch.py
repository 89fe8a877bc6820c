"""With the same weights, batches and dropout masks, the kernels follow PyTorch to float32 rounding."""

import numpy as np
import pytest
from engine_cases import CASES, mlp
from hypothesis import given
from hypothesis import strategies as st
from torch_oracle import ACTIVATIONS, Oracle, random_examples, random_weights

from plainnet.encoders.rows import Inputs
from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.fused.inspection import inspect_step
from plainnet.engines.fused.predictor import CompiledNetworks
from plainnet.engines.interface import MemberState, Pass, StepRule


def follow_torch(network, rule, length, epochs, weighted, sparse_rates=None):
    rng = np.random.default_rng(0)
    start, examples = random_weights(network, rng), random_examples(network, length, rng, weighted)
    oracle = Oracle(network, rule, start, seed=7, sparse_rates=sparse_rates)
    engine = FusedEngine(network, rule, [MemberState(start, seed=7, sparse_rates=sparse_rates)])
    chunk = engine.load(examples)
    for _ in range(epochs):
        order, rates = rng.permutation(length), rng.uniform(0.001, 0.005, -(-length // rule.batch_size))
        totals = engine.train(chunk, {0: Pass(order, rates)})[0]
        loss, squared_gradients = oracle.train(examples, order, rates)
        assert totals.loss == pytest.approx(loss, rel=1e-5)
        np.testing.assert_allclose(totals.squared_gradients, squared_gradients, rtol=1e-4, atol=1e-12)

    for name, expected in oracle.weights().items():
        np.testing.assert_allclose(engine.weights(0)[name], expected, rtol=1e-5, atol=3e-6, err_msg=name)
    rows = np.arange(length)
    expected = oracle.forward(examples.rows).detach().numpy()
    np.testing.assert_allclose(engine.outputs(chunk, {0: rows})[0], expected, atol=2e-5)
    np.testing.assert_array_equal(
        CompiledNetworks(network, [engine.weights(0)]).outputs(examples.rows)[0],
        engine.outputs(chunk, {0: rows})[0],
    )
    expected_loss = oracle.weighted_losses(examples, rows).sum().item()
    # A row that is all but fitted leaves a loss of which float32 holds few digits.
    assert engine.score(chunk, {0: rows})[0].loss == pytest.approx(expected_loss, rel=1e-5, abs=1e-8)


@pytest.mark.parametrize("weighted", [False, True], ids=["equal", "weighted"])
@pytest.mark.parametrize("case", CASES)
def test_many_steps(case, weighted):
    network, rule = CASES[case]
    # 97 and 401 rows leave a last batch of one row.
    follow_torch(
        network, rule, 401 if case == "long sums" else 97, 2 if rule.batch_size == 1 else 6, weighted
    )


@pytest.mark.parametrize("case", ["sparse, lazy rule", "sparse, lazy momentum", "everything"])
def test_sparse_columns_with_rates_of_their_own(case):
    network, rule = CASES[case]
    rates = np.random.default_rng(2).uniform(0, 30, network.reads["sparse"]).astype(np.float32)
    follow_torch(network, rule, 97, 6, weighted=True, sparse_rates=rates)


@given(
    numbers=st.integers(1, 40),
    hidden=st.lists(st.integers(1, 70), max_size=3),
    outputs=st.integers(1, 20),
    activation=st.sampled_from(sorted(ACTIVATIONS)),
    batch_size=st.integers(1, 200),
    batches=st.floats(0.3, 3),
)
def test_any_shape(numbers, hidden, outputs, activation, batch_size, batches):
    network = mlp(Inputs(numbers), tuple(hidden), outputs, activation)
    rule = StepRule(batch_size, "sgd", dropout=(0.25,) * len(hidden))
    follow_torch(network, rule, max(1, int(batches * batch_size)), epochs=2, weighted=True)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_hold_their_digits_from_tiny_to_huge_sums(activation):
    import torch

    z = np.concatenate(
        [sign * np.logspace(-8, 4, 200, dtype=np.float32) for sign in (-1, 1)] + [[0]], dtype="f4"
    )
    network = mlp(Inputs(1), (1,), 1, activation)
    weights = {
        name: np.full(shape, name.startswith("weight"), "f4") for name, shape in network.weight_shapes.items()
    }
    examples = random_examples(network, len(z), np.random.default_rng(0))
    examples.rows.numbers[:, 0] = z
    expected = ACTIVATIONS[activation](torch.tensor(z, dtype=torch.float64)).numpy()
    found = CompiledNetworks(network, [weights]).outputs(examples.rows)[0, :, 0]
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-30)


def test_an_inspected_step_shows_autograds_gradients():
    network, rule = CASES["everything"]
    rng = np.random.default_rng(1)
    start, examples = random_weights(network, rng), random_examples(network, 5, rng)
    oracle = Oracle(network, rule, start)
    oracle.train(examples, np.arange(5), [0.01])
    step = inspect_step(network, start, examples, rule, 0.01)
    for name, tensor in oracle.parameters.items():
        np.testing.assert_allclose(step.gradients[name], tensor.grad, atol=1e-6, err_msg=name)
    np.testing.assert_allclose(step.activations[0].T @ step.deltas[1], step.gradients["weight1"], atol=1e-6)
    np.testing.assert_allclose(
        step.activations[1] @ start["weight2"] + start["bias2"], step.sums[2], atol=1e-6
    )
