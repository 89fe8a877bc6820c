import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from plainnet.support.errors import PlainnetWarning
from plainnet.training.linear import descent
from plainnet.training.linear.descent import descend
from plainnet.training.linear.problem import Problem

pytestmark = pytest.mark.filterwarnings("error")
TOLERANCES = {"batch_gd": 1e-6, "minibatch_gd": 5e-3, "sgd": 5e-3}


@pytest.mark.parametrize("method", TOLERANCES)
@pytest.mark.parametrize(("alpha", "intercept"), [(0.0, True), (40.0, True), (40.0, False)])
def test_reaches_the_weighted_ridge_optimum_in_any_units(method, alpha, intercept):
    rng = np.random.default_rng(0)
    units = np.array([1e6, 1.0, 0.5])
    X, weights = rng.normal(0.5, 1, (200, 3)) * units, rng.integers(0, 4, 200).astype(float)
    y = X / units @ [[1, -2], [2, 1], [-3, 1]] + [5, -5] + rng.normal(size=(200, 2))
    oracle = Ridge(alpha=alpha, fit_intercept=intercept, solver="svd").fit(X, y, weights)
    theta, _ = descend(Problem(X, None, y, weights, intercept), alpha, method, rng)
    np.testing.assert_allclose(
        theta[-3:] * units[:, None], (oracle.coef_ * units).T, atol=6 * TOLERANCES[method]
    )
    np.testing.assert_allclose(theta[0] * intercept, oracle.intercept_, atol=6 * TOLERANCES[method])


@pytest.mark.parametrize("method", TOLERANCES)
def test_wide_sparse_columns(method):
    rng = np.random.default_rng(0)
    X, y = sparse.csr_array(rng.poisson(0.02, (150, 450)).astype(float)), rng.normal(size=(150, 1))
    theta, _ = descend(Problem(np.empty((150, 0)), X, y, np.ones(150)), 5.0, method, rng)
    expected = Ridge(alpha=5.0).fit(X.toarray(), y).coef_.ravel()
    np.testing.assert_allclose(theta[1:, 0], expected, atol=TOLERANCES[method])


def test_a_batch_step_is_the_textbooks():
    x = np.array([[-1.0], [1.0]])  # already standard, so the rate is 0.25 and the slope halves its error
    steps = []
    descend(Problem(x, None, 3 * x + 7, np.ones(2)), 0.0, "batch_gd", np.random.default_rng(0), steps.append)
    np.testing.assert_allclose(np.hstack(steps[:3]).T, [[7, 0], [7, 1.5], [7, 2.25]])


@pytest.mark.parametrize("method", ["batch_gd", "sgd"])
def test_a_flat_valley_is_not_taken_for_the_bottom(method, monkeypatch):
    monkeypatch.setattr(descent, "_MOST_EPOCHS", 500)
    rng = np.random.default_rng(0)
    x, gap = rng.normal(size=(2, 40, 1))
    problem = Problem(np.hstack([x, x + 1e-4 * gap]), None, x + 0.01 * gap, np.ones(40))
    with pytest.warns(PlainnetWarning, match="has not converged"):
        assert not descend(problem, 0.0, method, rng)[1]
