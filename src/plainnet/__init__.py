"""Multilayer perceptrons and linear models for tables, text and images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from plainnet.support.version import __version__

if TYPE_CHECKING:
    from plainnet.api.comparison import compare
    from plainnet.datasets.reading import read_table
    from plainnet.estimators.linear import LinearRegression
    from plainnet.estimators.loading import load
    from plainnet.estimators.logistic import LogisticRegression, SoftmaxRegression
    from plainnet.estimators.mlp import MLPClassifier, MLPRegressor

__all__ = [
    "LinearRegression",
    "LogisticRegression",
    "MLPClassifier",
    "MLPRegressor",
    "SoftmaxRegression",
    "__version__",
    "compare",
    "load",
    "read_table",
]

# Imported on first use, so that `plainnet --help` does not wait for NumPy, Numba and scikit-learn.
_HOMES = {
    "LinearRegression": "estimators.linear",
    "LogisticRegression": "estimators.logistic",
    "MLPClassifier": "estimators.mlp",
    "MLPRegressor": "estimators.mlp",
    "SoftmaxRegression": "estimators.logistic",
    "compare": "api.comparison",
    "load": "estimators.loading",
    "read_table": "datasets.reading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'plainnet' has no attribute {name!r}")
    return getattr(import_module(f"plainnet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
