from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Ridge

from plainnet.training.linear.factor import Factor, gram_factor, qr_factor
from plainnet.training.linear.least_squares import exact_gradient, least_squares, solve_factor
from plainnet.training.linear.problem import Problem
from plainnet.training.linear.wide import sparse_least_squares

seeds = st.integers(0, 2**32 - 1)
exact = np.vectorize(Fraction, otypes=[object])


def problem_of(X, y, weights=None, intercept=True):
    weights = np.ones(len(y)) if weights is None else weights
    return Problem(X, None, y.reshape(len(y), -1), weights, intercept)


def solve(X, y, weights=None, intercept=True, alpha=0.0):
    return least_squares(problem_of(X, y, weights, intercept).blocks, intercept, alpha)


def rational_solution(X, y, weights, alpha):
    """The normal equation, by Gauss–Jordan elimination in exact fractions."""
    A = exact(np.column_stack([np.ones(len(y)), X, y]))
    system = (A.T * exact(weights))[:-1] @ A
    for j in range(1, len(system)):
        system[j, j] += Fraction(alpha)
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system = system - np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:, -1].astype(float)


@given(
    seeds, st.sampled_from([0.0, 1e-6, 3.0]), st.sampled_from([1.0, 1e-2, 1e-6]), st.sampled_from([0, 1e3])
)
def test_matches_exact_arithmetic_whatever_the_units_offsets_and_conditioning(seed, alpha, spread, offset):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(20, 1)) + spread * rng.normal(size=(20, 4)) + offset) * 10.0 ** rng.integers(
        -8, 9, 4
    )
    y, weights = rng.normal(size=20), rng.uniform(0.1, 5, 20)
    found = solve(X, y, weights, alpha=alpha).theta[:, 0]
    np.testing.assert_allclose(found, rational_solution(X, y, weights, alpha), rtol=1e-11)


@given(seeds, st.integers(1, 70))
def test_the_gradient_survives_cancellation(seed, rows):
    rng = np.random.default_rng(seed)
    X, theta, weights = rng.normal(size=(rows, 3)), rng.normal(size=(3, 1)), rng.uniform(1, 2, rows)
    y = X @ theta  # the residuals are nothing but this product's rounding errors
    expected = exact(X).T * exact(weights) @ (exact(y) - exact(X) @ exact(theta))
    found, _ = exact_gradient(problem_of(X, y, weights, intercept=False).blocks(), theta)
    np.testing.assert_allclose(found, expected.astype(float), rtol=0, atol=1e-28)


@given(seeds, st.integers(1, 30), st.integers(1, 12), st.integers(1, 12), st.booleans())
def test_any_rank_and_shape_gives_the_minimum_norm(seed, rows, columns, rank, intercept):
    rng = np.random.default_rng(seed)
    X = (rng.integers(-4, 5, (rows, rank)) @ rng.integers(-4, 5, (rank, columns))).astype(float)
    y = rng.normal(size=(rows, 2))
    expected = np.linalg.pinv(X - intercept * X.mean(0), rtol=1e-11) @ (y - intercept * y.mean(0))
    found = solve(X, y, intercept=intercept)
    np.testing.assert_allclose(found.theta[int(intercept) :], expected, atol=1e-9)
    fitted = X @ found.theta[int(intercept) :] + intercept * found.theta[0]
    np.testing.assert_allclose(found.residual_squares, np.square(y - fitted).sum(0), atol=1e-9)


@pytest.mark.parametrize("shape", [(40, 6), (6, 40)])
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_is_on_scikit_learns_scale(shape, intercept):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(3, 2, shape), rng.normal(size=shape[0]), rng.uniform(0, 3, shape[0])
    oracle = Ridge(alpha=2.5, fit_intercept=intercept).fit(X, y, weights)
    found = solve(X, y, weights, intercept, alpha=2.5).theta[:, 0]
    np.testing.assert_allclose(found, [oracle.intercept_] * intercept + list(oracle.coef_), atol=1e-11)


def test_only_the_collinear_columns_are_blamed_whatever_their_units():
    rng = np.random.default_rng(0)
    celsius, tiny, huge = rng.normal(20, 0.01, 500), rng.normal(0, 1e-12, 500), rng.normal(0, 1e12, 500)
    y = 2 * celsius + 1e12 * tiny
    found = solve(np.column_stack([celsius, tiny, celsius + 273.15, huge, np.full(500, 0.1)]), y)
    assert found.collinear.tolist() == [True, True, False, True, False, True]
    np.testing.assert_allclose(found.theta[1:, 0], [1, 1e12, 1, 0, 0], rtol=1e-8, atol=1e-20)


def test_a_repeated_column_leaves_the_intercept_determined():
    x, y = np.random.default_rng(0).normal(5, 1, (2, 50))
    assert solve(np.column_stack([x, 2 * x]), y).collinear.tolist() == [False, True, True]


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_values_whose_squares_do_not_fit_in_a_float(unit):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    np.testing.assert_allclose(solve(X * unit, y).theta[1:] * unit, solve(X, y).theta[1:], rtol=1e-12)


def test_a_factor_updated_chunk_by_chunk_equals_the_fit_on_all_rows():
    rng = np.random.default_rng(0)
    X = np.sort(rng.normal(100, 1, (300, 5)), axis=0)  # sorted, so the first chunk is unlike the rest
    y = X @ rng.normal(size=(5, 2)) + rng.normal(size=(300, 2))
    factor = None
    for rows in np.split(np.arange(300), [1, 3, 100]):
        (block,) = problem_of(X[rows], y[rows]).blocks()
        factor = (factor or Factor.empty(block, True)).updated(block)
    streamed, whole = solve_factor(factor, 0.0), solve(X, y)
    np.testing.assert_allclose(streamed.theta, whole.theta, rtol=1e-9)
    np.testing.assert_allclose(streamed.total_squares, 300 * y.var(axis=0), rtol=1e-12)


def test_both_factorisations_agree_over_many_blocks_and_the_fast_one_knows_its_limit():
    rng = np.random.default_rng(0)
    X, y = rng.normal(50, 1, (9000, 30)), rng.normal(size=9000)
    problem = problem_of(X, y, rng.integers(0, 3, 9000).astype(float))
    assert len(list(problem.blocks())) > 3
    fast, careful = (solve_factor(factor(problem.blocks(), True), 0.0) for factor in (gram_factor, qr_factor))
    np.testing.assert_allclose(fast.theta, careful.theta, rtol=1e-9)
    np.testing.assert_allclose(fast.unit_errors(), careful.unit_errors(), rtol=1e-11)
    np.testing.assert_allclose(fast.residual_squares, careful.residual_squares, rtol=1e-11)
    assert fast.factor.rows == np.count_nonzero(problem.weights)
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    assert gram_factor(problem.blocks(), True) is None


@pytest.mark.parametrize(("alpha", "numbers"), [(0.0, 0), (0.5, 0), (0.5, 2)])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_sparse_iteration_agrees_with_the_factorisation(alpha, numbers, intercept):
    rng = np.random.default_rng(0)
    words = sparse.csr_array(rng.poisson(0.05, (80, 600)).astype(np.float32))
    dense, y = rng.normal(1e4, 1e3, (80, numbers)), rng.normal(5, 1, (80, 2))
    problem = Problem(dense, words, y, rng.uniform(0.5, 2, 80), intercept)
    expected = least_squares(problem.blocks, intercept, alpha).theta
    np.testing.assert_allclose(sparse_least_squares(problem, alpha), expected, atol=1e-7)
