"""Two claims about activations, as `history_` and the fit show them."""

import numpy as np
import pytest

from plainnet import LinearRegression, MLPRegressor


@pytest.fixture(scope="module")
def curved():
    X = np.random.default_rng(0).normal(size=(2000, 4))
    return X, X[:, 0] + X[:, 1] ** 2


def fit(data, activation, layers, epochs, seed=0, **settings):
    return MLPRegressor(
        (32,) * layers, activation, recipe="textbook", epochs=epochs, random_state=seed, **settings
    ).fit(*data)


@pytest.mark.parametrize("seed", range(3))
def test_gradients_vanish_through_sigmoids_but_not_through_relus(curved, seed):
    def norms(activation):
        history = fit(curved, activation, 8, 2, seed).history_
        return np.array([history[f"gradient_norm_{layer}"][-1] for layer in range(1, 10)])

    sigmoid, relu = norms("sigmoid"), norms("relu")
    assert (np.diff(sigmoid) > 0).all()
    assert sigmoid[0] / sigmoid[-1] < 1e-3
    assert relu[0] / relu[-1] > 0.1


def test_without_an_activation_depth_fits_no_better_than_a_line(curved):
    line = LinearRegression().fit(*curved).score(*curved)
    assert line - 0.02 < fit(curved, "identity", 3, 30).score(*curved) <= line + 1e-6
    assert fit(curved, "relu", 3, 30).score(*curved) > 0.95 > 2 * line


def test_too_high_a_rate_shows_as_dead_units(curved):
    calm, wild = (
        fit(curved, "relu", 2, 5, learning_rate=rate).history_["dead_units_2"] for rate in (0.001, 0.5)
    )
    assert len(calm) == 5
    assert calm[-1] < 0.2 < 0.5 < wild[-1]
