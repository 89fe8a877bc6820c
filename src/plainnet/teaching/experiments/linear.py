"""A straight line through 100 noisy points: the closed form, and three descents that arrive at it."""

from pathlib import Path

import numpy as np

from plainnet.estimators.linear import LinearRegression
from plainnet.support.errors import require
from plainnet.support.wording import option
from plainnet.teaching.experiments import Measurement, Reproduction
from plainnet.teaching.plots import descent_paths, fitted_line
from plainnet.training.linear.descent import Descent, descend
from plainnet.training.linear.problem import Problem

_INTERCEPT, _SLOPE, _AT_TWO = "4.21509616", "2.77011339", "9.75532293"
_DESCENTS: dict[Descent, str] = {"batch_gd": "batch", "minibatch_gd": "mini-batch", "sgd": "stochastic"}


def noisy_line() -> tuple[np.ndarray, np.ndarray]:
    generator = np.random.RandomState(42)  # the legacy generator, whose stream never changes
    X = 2 * generator.rand(100, 1)
    return X, 4 + 3 * X + generator.randn(100, 1)


def run(data: Path | None = None) -> Reproduction:
    require(data is None, f"The linear experiment generates its own data, so it takes no {option('data')}.")
    X, y = noisy_line()
    model = LinearRegression(solver="normal").fit(X, y[:, 0])
    closed_form = np.array([model.intercept_, model.coef_[0]])
    at_zero, at_two = model.predict(np.array([[0.0], [2.0]]))
    rows = [
        ("normal equation: intercept", _INTERCEPT, closed_form[0]),
        ("normal equation: slope", _SLOPE, closed_form[1]),
        ("prediction at x = 0", _INTERCEPT, at_zero),
        ("prediction at x = 2", _AT_TWO, at_two),
    ]
    paths = {name: _path(X, y, method) for method, name in _DESCENTS.items()}
    for name, path in paths.items():
        rows += [
            (f"{name} descent: intercept", _INTERCEPT, path[-1, 0]),
            (f"{name} descent: slope", _SLOPE, path[-1, 1]),
        ]
    fit = fitted_line(X[:, 0], y[:, 0], *closed_form)
    descents = [
        (
            f"The path of {name} descent over the intercept and the slope. The rings join points "
            "of equal loss.",
            descent_paths(X[:, 0], y[:, 0], closed_form, {name: path}),
        )
        for name, path in paths.items()
    ]
    return Reproduction(
        "100 points of y = 4 + 3x + noise, seed 42. The descents are set beside the published closed form.",
        [Measurement(name, published, float(measured), ".8f") for name, published, measured in rows],
        {"fit": fit, "descents": descent_paths(X[:, 0], y[:, 0], closed_form, paths)},
        [("The points, and the line with the least squared error through them.", fit), *descents],
    )


def _path(X: np.ndarray, y: np.ndarray, method: Descent) -> np.ndarray:
    """The intercept and slope after every step, as (steps, 2)."""
    steps: list[np.ndarray] = []
    descend(Problem(X, None, y, np.ones(len(y))), 0.0, method, np.random.default_rng(42), steps.append)
    return np.hstack(steps).T
