"""The multilayer perceptrons."""

from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from plainnet.datasets.dataset import Dataset
from plainnet.estimators.base import Classifier
from plainnet.estimators.documentation import documentation
from plainnet.estimators.learner import Reader
from plainnet.estimators.networks import Perceptron
from plainnet.estimators.parameters import refuse_sklearn_parameters
from plainnet.estimators.portfolio import PortfolioEstimator, QuantileRegressor
from plainnet.model.ensemble import Ensemble
from plainnet.support.errors import require
from plainnet.support.extras import require_extra
from plainnet.training.incremental import train_on
from plainnet.training.settings import Settings

if TYPE_CHECKING:
    from torch import nn

_WARM_EPOCHS = 10


class _MLP(PortfolioEstimator, Perceptron):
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

    def _fit(self, read: Reader) -> tuple[Ensemble, Any]:
        if (model := self._continued) is None:
            return super()._fit(read)
        given, (data, _), state = self._choices().given, read(), self._carried
        for _ in range(
            min(given.get("epochs", inf), given.get("most_epochs", inf))
            if {"epochs", "most_epochs"} & given.keys()
            else _WARM_EPOCHS
        ):
            model, state = train_on(
                data, data.y, self._choices(), model, state, self._runtime(), self._seed()
            )
        return model, state

    def _partial_fit(
        self, data: Dataset, labels: np.ndarray, earlier: Ensemble | None
    ) -> tuple[Ensemble, Any]:
        require(
            not isinstance(self.class_weight, str),
            'partial_fit cannot know the class shares that class_weight="balanced" needs. Give a dict.',
        )
        return train_on(data, labels, self._choices(), earlier, self._carried, self._runtime(), self._seed())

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
        return Settings.from_record(self.model_.record.settings).as_record()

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
class MLPRegressor(QuantileRegressor, _MLP):
    __doc__ = documentation(
        "A multilayer perceptron that predicts one or several numbers.", regressor=True, mlp=True
    )


@dataclass(repr=False, eq=False)
class MLPClassifier(Classifier, _MLP):
    __doc__ = documentation(
        "A multilayer perceptron that predicts a class, or several labels a row.", regressor=False, mlp=True
    )
