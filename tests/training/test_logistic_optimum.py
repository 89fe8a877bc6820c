import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from plainnet.model.objectives import cross_entropy
from plainnet.support.errors import PlainnetWarning
from plainnet.training.linear.inference import classical_covariance
from plainnet.training.linear.information import Information
from plainnet.training.linear.newton import newton_optimum
from plainnet.training.linear.problem import Design, Problem

# scikit-learn 1.10 deprecates the oracle's C, for an alpha that earlier ones lack.
pytestmark = pytest.mark.filterwarnings("error", "ignore:'C' was deprecated")


def optimum(X, labels, C, weights=None, words=None, intercept=True):
    problem = Problem(
        X, words, labels[:, None].astype(float), np.ones(len(X)) if weights is None else weights, intercept
    )
    design, objective = Design.of(problem), cross_entropy(labels.max() + 1)
    theta, finite = newton_optimum(design, objective, 0.5 / C)
    if not finite:
        return theta, None
    information = Information(design, objective, theta, 0.5 / C)
    return theta, information.errors(classical_covariance(information).matrix).reshape(theta.T.shape).T


@given(st.integers(0, 10**6), st.integers(2, 4), st.sampled_from([0.01, 1.0, 100.0]), st.booleans())
def test_reaches_scikit_learns_coefficients(seed, classes, C, intercept):
    rng = np.random.default_rng(seed)
    labels, weights = np.arange(60) % classes, rng.uniform(0.1, 3, 60)
    X = (rng.normal(size=(60, 3)) + rng.normal(size=(classes, 3))[labels] + 2) * [0.01, 1, 30]
    oracle = LogisticRegression(C=C, fit_intercept=intercept, solver="newton-cholesky", tol=1e-10)
    oracle.fit(X, labels, weights)
    theta = optimum(X, labels, C, weights, intercept=intercept)[0]
    np.testing.assert_allclose(theta[-3:], oracle.coef_.T, atol=1e-5, rtol=1e-5)
    np.testing.assert_allclose(theta[0] * intercept, oracle.intercept_, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_numbers_beside_many_sparse_columns(classes):
    rng = np.random.default_rng(0)
    words, labels = sparse.csr_array(rng.poisson(0.03, (90, 700)).astype(np.float32)), np.arange(90) % classes
    X = rng.normal(50, 10, (90, 1)) + 5 * labels[:, None]
    oracle = LogisticRegression(solver="newton-cg", tol=1e-10).fit(np.hstack([X, words.toarray()]), labels)
    np.testing.assert_allclose(optimum(X, labels, 1.0, words=words)[0][1:], oracle.coef_.T, atol=1e-6)


def test_softmax_standard_errors_agree_with_statsmodels():
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    X = rng.normal(3, 2, (300, 2))
    labels = rng.multinomial(1, softmax(X @ rng.normal(0, 0.3, (2, 3)), axis=1)).argmax(axis=1)
    oracle = sm.MNLogit(labels, sm.add_constant(X)).fit(disp=False, tol=1e-12)
    # statsmodels fixes the first class at 0; plainnet makes the classes sum to 0.
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(3))
    theta, errors = optimum(X, labels, np.inf)
    np.testing.assert_allclose(theta.T.ravel(), centring @ oracle.params.T.ravel(), atol=1e-8)
    variances = np.diag(centring @ oracle.cov_params() @ centring.T)
    np.testing.assert_allclose(errors.T.ravel(), np.sqrt(variances), rtol=1e-7)


@pytest.mark.parametrize("labels", [[0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 0], [0, 1, 0, 1, 1, 2]])
def test_separation_without_a_penalty_is_reported(labels):
    X = np.array([[0.0], [0.0], [0.0], [1.0], [1.0], [1.0]])
    with pytest.warns(PlainnetWarning, match="separate"):
        assert np.isfinite(optimum(X, np.array(labels), np.inf)[0]).all()
