"""With the same weights, batches and dropout masks, the kernels follow PyTorch to float32 rounding.

On x86, each test runs the kernels for all three widths of vector.
"""

from contextlib import ExitStack
from functools import partial

import kernel_jobs
import numpy as np
import pytest
from engine_cases import CASES, mlp
from hypothesis import given
from hypothesis import strategies as st
from other_processors import EMULATED, process_for
from torch_oracle import ACTIVATIONS, Oracle, random_examples, random_weights

from plainnet.encoders.pixels import fit_pixel_values
from plainnet.encoders.rows import Inputs
from plainnet.engines.fused.inspection import inspect_step
from plainnet.engines.fused.memory import IS_X86
from plainnet.engines.fused.vector import LANES
from plainnet.engines.interface import MemberState, Pass, StepRule

OTHER_WIDTHS = {16: ["AVX2", "SSE2"], 8: [EMULATED, "SSE2"], 4: [EMULATED]}[LANES] if IS_X86 else []


@pytest.fixture(scope="module")
def on_each_processor():
    """Calls a function on each, and checks what it returns."""

    def run(check, function, *arguments):
        futures = {name: each.submit(function, *arguments) for name, each in processes.items()}
        check(function(*arguments))
        for name, future in futures.items():
            try:
                check(future.result())
            except AssertionError as error:
                error.add_note(f"The kernels were those for {name}.")
                raise

    with ExitStack() as stack:
        processes = {name: stack.enter_context(process_for(name)) for name in OTHER_WIDTHS}
        yield run


def follow_torch(on_each_processor, network, rule, length, epochs, weighted, sparse_rates=None):
    rng = np.random.default_rng(0)
    start, examples = random_weights(network, rng), random_examples(network, length, rng, weighted)
    steps = -(-length // rule.batch_size)
    passes = [Pass(rng.permutation(length), rng.uniform(0.001, 0.005, steps)) for _ in range(epochs)]
    oracle = Oracle(network, rule, start, seed=7, sparse_rates=sparse_rates)
    expected_totals = [oracle.train(examples, each.order, each.rates) for each in passes]
    expected_outputs = oracle.forward(examples.rows).detach().numpy()
    expected_loss = oracle.weighted_losses(examples, np.arange(length)).sum().item()

    def check(found):
        totals, weights, outputs, predicted, score = found
        for each, (loss, squared_gradients) in zip(totals, expected_totals, strict=True):
            assert each.loss == pytest.approx(loss, rel=1e-5)
            np.testing.assert_allclose(each.squared_gradients, squared_gradients, rtol=1e-4, atol=1e-12)
        for name, expected in oracle.weights().items():
            np.testing.assert_allclose(weights[name], expected, rtol=1e-5, atol=3e-6, err_msg=name)
        np.testing.assert_allclose(outputs, expected_outputs, atol=2e-5)
        np.testing.assert_array_equal(predicted, outputs)
        # A row that is all but fitted leaves a loss of which float32 holds few digits.
        assert score.loss == pytest.approx(expected_loss, rel=1e-5, abs=1e-8)

    state = MemberState(start, seed=7, sparse_rates=sparse_rates)
    on_each_processor(check, kernel_jobs.train, network, rule, state, examples, passes)


@pytest.mark.parametrize("weighted", [False, True], ids=["equal", "weighted"])
@pytest.mark.parametrize("case", CASES)
def test_many_steps(on_each_processor, case, weighted):
    network, rule = CASES[case]
    # 97 and 401 rows leave a last batch of one row.
    length, epochs = 401 if case == "long sums" else 97, 2 if rule.batch_size == 1 else 6
    follow_torch(on_each_processor, network, rule, length, epochs, weighted)


@pytest.mark.parametrize("case", ["sparse, lazy rule", "sparse, lazy momentum", "everything"])
def test_sparse_columns_with_rates_of_their_own(on_each_processor, case):
    network, rule = CASES[case]
    rates = np.random.default_rng(2).uniform(0, 30, network.reads["sparse"]).astype(np.float32)
    follow_torch(on_each_processor, network, rule, 97, 6, weighted=True, sparse_rates=rates)


@given(
    numbers=st.integers(1, 40),
    hidden=st.lists(st.integers(1, 70), max_size=3),
    outputs=st.integers(1, 20),
    activation=st.sampled_from(sorted(ACTIVATIONS)),
    batch_size=st.integers(1, 200),
    batches=st.floats(0.3, 3),
)
def test_any_shape(on_each_processor, numbers, hidden, outputs, activation, batch_size, batches):
    network = mlp(Inputs(numbers), tuple(hidden), outputs, activation)
    rule = StepRule(batch_size, "sgd", dropout=(0.25,) * len(hidden))
    follow_torch(on_each_processor, network, rule, max(1, int(batches * batch_size)), epochs=2, weighted=True)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_hold_their_digits_from_tiny_to_huge_sums(on_each_processor, activation):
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
    check = partial(np.testing.assert_allclose, desired=expected[:, None], rtol=1e-6, atol=1e-30)
    on_each_processor(check, kernel_jobs.predict, network, weights, examples.rows)


@pytest.mark.parametrize("encoding", ["unit", "standard_sqrt"])
def test_each_byte_of_an_image_becomes_exactly_its_value(on_each_processor, encoding):
    images = (np.arange(256)[:, None] + np.arange(37)).astype(np.uint8)  # whole vectors, and a rest
    values, rng = fit_pixel_values(images, encoding), np.random.default_rng(0)
    network = mlp(Inputs(3, pixels=37, pixel_values=values), (), 1)
    examples = random_examples(network, 256, rng)
    examples.rows.pixels[:] = images

    def check(step):
        np.testing.assert_array_equal(step.input, np.hstack([examples.rows.numbers, values[images]]))

    on_each_processor(check, inspect_step, network, random_weights(network, rng), examples, StepRule(1), 0.01)


def test_an_inspected_step_shows_autograds_gradients(on_each_processor):
    network, rule = CASES["everything"]
    rng = np.random.default_rng(1)
    start, examples = random_weights(network, rng), random_examples(network, 5, rng)
    oracle = Oracle(network, rule, start)
    oracle.train(examples, np.arange(5), [0.01])

    def check(step):
        for name, tensor in oracle.parameters.items():
            np.testing.assert_allclose(step.gradients[name], tensor.grad, atol=1e-6, err_msg=name)
        np.testing.assert_allclose(
            step.activations[0].T @ step.deltas[1], step.gradients["weight1"], atol=1e-6
        )
        np.testing.assert_allclose(
            step.activations[1] @ start["weight2"] + start["bias2"], step.sums[2], atol=1e-6
        )

    on_each_processor(check, inspect_step, network, start, examples, rule, 0.01)
