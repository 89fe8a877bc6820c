"""Every objective keeps one contract, in NumPy and on both engines. A new one needs a line in `CASES`."""

import numpy as np
import pytest
import torch
from engine_cases import ENGINES
from scipy.optimize import minimize
from sklearn import metrics

from plainnet.encoders.rows import Examples, Inputs, Rows
from plainnet.engines.interface import MemberState, Pass, StepRule
from plainnet.engines.torch.losses import predict
from plainnet.export.onnx.layers import apply_function
from plainnet.model.network import perceptron
from plainnet.model.objectives import (
    AbsoluteError,
    BinaryCrossEntropy,
    Gamma,
    Huber,
    LogQuantiles,
    Objective,
    Poisson,
    Quantiles,
    SoftmaxCrossEntropy,
    SquaredError,
    Tweedie,
)
from plainnet.support.graph import Graph

RNG, ROWS = np.random.default_rng(0), 200
LEVELS = (0.2, 0.9)


def pinball(y, predicted):
    each = [metrics.mean_pinball_loss(y, predicted[:, at], alpha=level) for at, level in enumerate(LEVELS, 1)]
    return metrics.mean_squared_error(y, predicted[:, 0]) + np.mean(each)


def log_pinball(y, predicted):
    logs = np.log(predicted)
    each = [
        metrics.mean_pinball_loss(np.log(y), logs[:, at], alpha=level) for at, level in enumerate(LEVELS, 1)
    ]
    return metrics.mean_gamma_deviance(y, predicted[:, 0]) + np.mean(each)


# For each kind: an objective, its targets, and scikit-learn's mean loss from the targets and the predictions.
CASES = {
    "squared_error": (SquaredError(2), RNG.normal(3, 1, (ROWS, 2)), metrics.mean_squared_error),
    "gamma": (
        Gamma(2),
        RNG.gamma(2, 1, (ROWS, 2)),
        lambda y, p: metrics.mean_gamma_deviance(y.ravel(), p.ravel()),
    ),
    "absolute_error": (AbsoluteError(2), RNG.normal(3, 1, (ROWS, 2)), metrics.mean_absolute_error),
    "huber": (
        Huber(2, 0.7),
        RNG.standard_t(2, (ROWS, 2)),
        lambda y, p: 2 * torch.nn.functional.huber_loss(torch.tensor(p), torch.tensor(y), delta=0.7).item(),
    ),
    "poisson": (
        Poisson(2),
        RNG.poisson(1, (ROWS, 2)),
        lambda y, p: metrics.mean_poisson_deviance(y.ravel(), p.ravel()),
    ),
    "tweedie": (
        Tweedie(2, 1.3),
        RNG.poisson(1, (ROWS, 2)) * RNG.gamma(2, 1, (ROWS, 2)),
        lambda y, p: metrics.mean_tweedie_deviance(y.ravel(), p.ravel(), power=1.3),
    ),
    "quantiles": (Quantiles(LEVELS), RNG.normal(size=(ROWS, 1)), pinball),
    "binary_cross_entropy": (
        BinaryCrossEntropy(3),
        RNG.random((ROWS, 3)) < 0.3,
        lambda y, p: metrics.log_loss(y.ravel(), p.ravel()),
    ),
    "softmax_cross_entropy": (
        SoftmaxCrossEntropy(4),
        RNG.choice(4, (ROWS, 1), p=[0.1, 0.2, 0.3, 0.4]),
        metrics.log_loss,
    ),
    "log_quantiles": (LogQuantiles(LEVELS), RNG.lognormal(size=(ROWS, 1)), log_pinball),
}


@pytest.fixture(params=Objective.variants())
def case(request):
    objective, y, oracle = CASES[request.param]
    return objective, np.random.default_rng(1).normal(size=(ROWS, objective.outputs)), y.astype(float), oracle


def slope(function, z, direction):
    return (function(z + 1e-6 * direction) - function(z - 1e-6 * direction)) / 2e-6


def test_the_loss_is_scikit_learns(case):
    objective, z, y, oracle = case
    assert y.shape[1] == objective.target_width
    assert objective.losses(z, y).mean() == pytest.approx(oracle(y, objective.predict(z)))


def test_the_gradient_and_the_curvature_are_the_slopes_of_the_loss(case):
    objective, z, y, _ = case
    direction = np.random.default_rng(2).normal(size=z.shape)
    along = (objective.gradient(z, y) * direction).sum(axis=1)
    np.testing.assert_allclose(along, slope(lambda z: objective.losses(z, y), z, direction), atol=1e-6)
    if type(objective).curvature is not Objective.curvature:
        diagonal, coupling = objective.curvature(z, y)
        bent = diagonal * direction - (
            0 if coupling is None else coupling * (coupling * direction).sum(1)[:, None]
        )
        np.testing.assert_allclose(bent, slope(lambda z: objective.gradient(z, y), z, direction), atol=1e-6)


def test_no_constant_beats_the_constant_guess(case):
    objective, _, y, _ = case
    best = minimize(
        lambda z: objective.losses(z[None], y).mean(), np.zeros(objective.outputs), method="Powell"
    )
    assert objective.constant_loss(y, None) == pytest.approx(best.fun, rel=1e-3)


def with_gaps(objective, y):
    return (
        np.where(np.random.default_rng(3).random(y.shape) < 0.3, np.nan, y)
        if objective.target_width > 1
        else y
    )


def test_a_gap_is_as_good_as_a_target_left_out(case):
    objective, z, y, oracle = case
    gappy = with_gaps(objective, y)
    known = ~np.isnan(gappy)
    expected = (
        oracle(y, objective.predict(z)) if known.all() else oracle(y[known], objective.predict(z)[known])
    )
    assert objective.losses(z, gappy).mean() == pytest.approx(expected * known.mean())


@pytest.mark.parametrize("kind", ["squared_error", "absolute_error", "poisson", "gamma", "tweedie"])
def test_a_loss_scales_with_its_degree(kind):
    (objective, y, _), z = CASES[kind], np.random.default_rng(1).normal(size=(ROWS, 2))
    scaled = z + np.log(3) if objective.link == "exp" else 3 * z
    np.testing.assert_allclose(objective.losses(scaled, 3 * y), 3**objective.degree * objective.losses(z, y))


@pytest.mark.parametrize("engine_type", ENGINES)
def test_an_engine_has_the_same_loss_metric_and_gradient(case, engine_type):
    objective, z, y, _ = case
    y = with_gaps(objective, y)
    network, weights = perceptron(Inputs(objective.outputs), (), objective), np.linspace(0, 2, ROWS)
    identity = network.dense[0].from_matrix(np.eye(1 + objective.outputs, objective.outputs, -1, np.float32))
    engine = engine_type(network, StepRule(ROWS, "sgd"), [MemberState(identity, 0)])
    chunk = engine.load(Examples(Rows(ROWS, z.astype("f4")), y.astype("f4"), weights.astype("f4")))
    for totals in (
        engine.score(chunk, {0: np.arange(ROWS)}),
        engine.train(chunk, {0: Pass(np.arange(ROWS), np.zeros(1))}),
    ):
        assert totals[0].loss == pytest.approx(weights @ objective.losses(z, y), rel=1e-5)
        assert totals[0].metric == pytest.approx(weights @ objective.metrics(z, y), rel=1e-5)
    expected = np.column_stack([np.ones(ROWS), z]).T @ (weights[:, None] * objective.gradient(z, y)) / ROWS
    np.testing.assert_allclose(network.dense[0].matrix(engine.state(0).first_moments), expected, atol=1e-5)


def test_the_link_is_the_same_in_torch_and_in_onnx(case):
    import onnxruntime

    objective, z, _, _ = case
    np.testing.assert_allclose(predict(objective, torch.tensor(z)), objective.predict(z))
    graph = Graph(["z", "out"])
    graph.output(
        "out", apply_function(graph, objective.link, graph.input("z", "f8", z.shape, "")), "f8", z.shape
    )
    session = onnxruntime.InferenceSession(graph.model(["z"], {}).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"z": z})[0], objective.predict(z), rtol=1e-6)
