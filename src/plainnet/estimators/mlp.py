"""The multilayer perceptrons."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from plainnet.datasets.dataset import Dataset
from plainnet.estimators.base import Classifier
from plainnet.estimators.portfolio import CANDIDATES, PortfolioEstimator, QuantileRegressor
from plainnet.model.ensemble import Ensemble
from plainnet.parameters.declaring import docstring
from plainnet.parameters.table import (
    MLPClassifierParameters,
    MLPRegressorParameters,
    refuse_sklearn_parameters,
)
from plainnet.support.errors import require
from plainnet.support.extras import require_extra
from plainnet.training.fitting import Fit
from plainnet.training.incremental import train_on, train_warm
from plainnet.training.network_choices import NetworkChoices
from plainnet.training.requests import RowReader, choices_of, runtime_of

if TYPE_CHECKING:
    from torch import nn

_RECIPE = """

    A parameter left at None is chosen by the recipe, and one that is set applies to every candidate.
    `settings_` shows the choices after `fit`."""
_ATTRIBUTES = f"""{CANDIDATES}\
    history_ : dict of str to list of float
        One value an epoch for the losses and metrics, and each layer's gradient norm and share of dead units.
    settings_ : dict
        What the model, or the candidate with the most weight, was trained with. `history_` is of the same.
    coefs_, intercepts_ : list of ndarray
        Each layer's weights and biases, when `members` is 1.
    loss_curve_, n_iter_
        `history_["train_loss"]`, and its length.
"""


class _MLP(PortfolioEstimator):
    warm_start: bool

    def __new__(cls, *_: Any, **parameters: Any) -> Self:
        if cls.__module__ == __name__:  # a user's subclass may give those names a meaning
            refuse_sklearn_parameters(parameters)
        return super().__new__(cls)

    def set_params(self, **parameters: Any) -> Self:
        refuse_sklearn_parameters(parameters.keys() - self.get_params(deep=False).keys())
        return super().set_params(**parameters)

    @property
    def _continued(self) -> Ensemble | None:
        return self.__dict__.get("model_") if self.warm_start else None

    def _fit(self, read: RowReader) -> Fit:
        if not (self.warm_start and self._fitted):
            return super()._fit(read)
        choices, runtime = cast(NetworkChoices, choices_of(self)), runtime_of(self)
        with self._encoding(keep=True):
            return train_warm(read()[0], choices, runtime, self._fitted)

    def _partial_fit(self, data: Dataset, classes: np.ndarray | None) -> Fit:
        choices = cast(NetworkChoices, choices_of(self))
        require(
            not isinstance(choices.target.class_weight, str),
            'partial_fit cannot know the class shares that class_weight="balanced" needs. Give a dict.',
        )
        return train_on(data, choices, runtime_of(self), self._fitted, classes)

    def scorecard(self) -> pl.DataFrame:
        """An additive model, fitted with `hidden_layer_sizes=()`, as a table of points.

        Returns
        -------
        polars.DataFrame
            `column`, `band` and `points`. A row is in one band of each `column`. Those bands' points add up
            to the log odds of the second class, or to the prediction; under a Poisson, gamma or Tweedie
            loss, to its logarithm. With more classes, or several targets, each has a card of its own, which
            a fourth column, `output`, names.
        """
        from plainnet.evaluation.scorecard import scorecard

        return scorecard(self._model)

    def to_torch(self) -> "nn.Module":
        """A copy of the model as a PyTorch module, on the CPU and in evaluation mode.

        `module.encode(X)` turns whatever `predict` takes into a dict of tensors, and `module(**tensors)` is
        `predict(X)` for a regressor and `predict_proba(X)` for a classifier.
        """
        check_is_fitted(self)
        require_extra("torch", "torch")
        from plainnet.export.torch import Model

        return Model(self.model_)

    @property
    def settings_(self) -> dict[str, Any]:
        return dict(self.model_.record.settings)

    @property
    def loss_curve_(self) -> list[float]:
        return self.history_["train_loss"]

    @property
    def n_iter_(self) -> int:
        return len(self.loss_curve_)

    def _matrices(self) -> list[np.ndarray]:
        """Each dense layer's weights, with its bias first."""
        if len(self.model_.members) > 1:
            raise AttributeError(
                "This model averages several networks. Fit with members=1 to get one's layers."
            )
        return [layer.matrix(self.model_.leader.weights) for layer in self.model_.leader.network.dense]

    @property
    def coefs_(self) -> list[np.ndarray]:
        return [matrix[1:] for matrix in self._matrices()]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        return [matrix[0] for matrix in self._matrices()]


@dataclass(repr=False, eq=False)
class MLPRegressor(QuantileRegressor, _MLP, MLPRegressorParameters):
    __doc__ = docstring(
        "A multilayer perceptron that predicts one or several numbers." + _RECIPE,
        MLPRegressorParameters,
        _ATTRIBUTES,
    )


@dataclass(repr=False, eq=False)
class MLPClassifier(Classifier, _MLP, MLPClassifierParameters):
    __doc__ = docstring(
        "A multilayer perceptron that predicts a class, or several labels a row." + _RECIPE,
        MLPClassifierParameters,
        _ATTRIBUTES,
    )
