import numpy as np
import pytest
from scipy.sparse import csr_array

from plainnet.encoders.rows import Examples, Inputs, Rows
from plainnet.model.network import perceptron
from plainnet.model.objectives import SoftmaxCrossEntropy
from plainnet.training.networks.term_rates import term_rates

RNG = np.random.default_rng(0)
TERMS = (RNG.random((60, 20)) * (RNG.random((60, 20)) < 0.3)).astype(np.float32)
CLASSES = RNG.integers(0, 3, 60)
NETWORK = perceptron(Inputs(sparse=20), (4,), SoftmaxCrossEntropy(3))
RATE, BATCH = 2.0, 8


def examples(terms=TERMS, classes=CLASSES, weights=None):
    rows = Rows(len(terms), sparse=csr_array(terms))
    return Examples(rows, classes[:, None].astype(np.float32), weights)


@pytest.mark.parametrize("classes", [3, 40])  # of 40, most have fewer entries than there are terms
def test_rates_follow_the_formula_written_densely(classes):
    labels = np.random.default_rng(1).integers(0, classes, 60)
    network = perceptron(Inputs(sparse=20), (4,), SoftmaxCrossEntropy(classes))
    present, targets = TERMS != 0, np.eye(classes)[labels]
    average = np.average(targets, axis=0, weights=present.sum(axis=1))
    shifts = [np.linalg.norm((targets[has] - average).sum(axis=0)) / (has.sum() + 1) for has in present.T]
    expected = (shifts / np.average(shifts, weights=present.sum(axis=0)) + 0.2) ** 2
    expected *= 2 * 8 / (TERMS**2 @ expected).mean()
    np.testing.assert_allclose(
        term_rates(network, RATE, BATCH, examples(classes=labels), np.arange(60)), expected, rtol=1e-5
    )


def test_held_out_and_weightless_rows_have_no_say():
    expected = term_rates(NETWORK, RATE, BATCH, examples(TERMS[:40], CLASSES[:40]), np.arange(40))
    weights = (np.arange(60) < 40).astype(np.float32)
    np.testing.assert_array_equal(term_rates(NETWORK, RATE, BATCH, examples(), np.arange(40)), expected)
    np.testing.assert_allclose(
        term_rates(NETWORK, RATE, BATCH, examples(weights=weights), np.arange(60)), expected, rtol=1e-5
    )


@pytest.mark.parametrize("case", [examples(0 * TERMS), examples(classes=0 * CLASSES)])
def test_rates_are_finite_when_there_is_nothing_to_learn(case):
    assert np.isfinite(term_rates(NETWORK, RATE, BATCH, case, np.arange(60))).all()


def test_a_recipe_without_a_term_rate_leaves_the_terms_to_the_optimiser():
    assert term_rates(NETWORK, 0.0, BATCH, examples(), np.arange(60)) is None
