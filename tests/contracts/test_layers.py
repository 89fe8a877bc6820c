"""Every layer keeps one contract, in NumPy, on both engines and in ONNX.

A new layer needs a network in `engine_cases.CASES` that has it. The oracle is PyTorch, written out by hand.
"""

import numpy as np
import pytest
from engine_cases import CASES, ENGINES
from torch_oracle import Oracle, random_examples, random_weights

from plainnet.engines.interface import MemberState, Pass, StepRule
from plainnet.export.onnx import layers as onnx_layers
from plainnet.model.container import StoredDocument, write_document
from plainnet.model.layers import Dense, Embedding, Initialisation, Layer, Numbers
from plainnet.model.network import Network
from plainnet.model.objectives import SquaredError
from plainnet.support.errors import InvariantError
from plainnet.teaching.differences import check_gradients

# No engine trains trees. tests/estimators/test_blend.py holds them to LightGBM.
KINDS = {kind: layer for kind, layer in Layer.variants().items() if kind != "trees"}


def cases_with(kind):
    found = {
        name: case for name, case in CASES.items() if any(layer.kind == kind for layer in case[0].layers)
    }
    assert found, f"No network in engine_cases.CASES has a {kind} layer."
    return [found[name] for name in list(found)[:6] + list(found)[-1:]]


@pytest.mark.parametrize("kind", KINDS)
def test_first_weights_have_the_stated_shapes_and_follow_the_seed(kind):
    for network, _ in cases_with(kind):
        layer = next(layer for layer in network.layers if layer.kind == kind)
        first, again = (layer.initial(Initialisation(), np.random.default_rng(0)) for _ in range(2))
        assert [(each.shape, each.dtype) for each in first] == [
            (shape, "f4") for shape in layer.shapes.values()
        ]
        np.testing.assert_equal(first, again)


@pytest.mark.parametrize("kind", KINDS)
def test_the_numpy_forward_pass_is_the_oracles(kind):
    for network, rule in cases_with(kind):
        rng = np.random.default_rng(0)
        weights, rows = random_weights(network, rng), random_examples(network, 30, rng).rows
        expected = Oracle(network, rule, weights).forward(rows).detach().numpy()
        np.testing.assert_allclose(network.forward(weights, rows), expected, atol=2e-5)
        assert network.forward(weights, rows.take(slice(0))).shape == (0, network.outputs)


@pytest.mark.parametrize("engine_type", ENGINES)
@pytest.mark.parametrize("kind", KINDS)
def test_an_engine_has_the_layers_values_and_their_slopes(kind, engine_type):
    for network, _ in cases_with(kind):
        rng = np.random.default_rng(0)
        weights, example = random_weights(network, rng), random_examples(network, 1, rng)
        engine = engine_type(network, StepRule(1, "sgd"), [MemberState(weights, 0)])
        chunk, row = engine.load(example), np.arange(1)
        np.testing.assert_allclose(
            engine.outputs(chunk, {0: row})[0], network.forward(weights, example.rows), atol=2e-5
        )
        engine.train(chunk, {0: Pass(row, np.zeros(1))})  # SGD's momentum after one step is the gradient
        checks = check_gradients(network, weights, example, engine.state(0).first_moments)
        assert [name for name, check in checks.items() if not check.agrees] == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_layer_comes_back_from_a_file(kind, tmp_path):
    network, _ = cases_with(kind)[-1]
    write_document(tmp_path / "network", "test", 1, network)
    stored = StoredDocument(tmp_path / "network", "test", 1)
    rng = np.random.default_rng(0)
    weights, rows = random_weights(network, rng), random_examples(network, 5, rng).rows
    np.testing.assert_array_equal(
        stored.convert(stored.fields, Network).forward(weights, rows), network.forward(weights, rows)
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_layer_has_an_onnx_form(kind):
    """Its values are held to `predict` by every export: see test_encoders.py."""
    assert KINDS[kind] in onnx_layers._forward.registry


def test_layers_that_do_not_fit_together_are_refused():
    with pytest.raises(InvariantError, match="does not fit"):
        Network((Numbers(0, 3), Dense(0, 4, 1)), SquaredError())
    backwards = Network((Numbers(0, 3), Embedding((2,), 4), Dense(0, 7, 1)), SquaredError())
    with pytest.raises(InvariantError, match="cannot run these layers"):
        ENGINES[0](backwards, StepRule(1), [])
