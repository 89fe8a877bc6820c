"""Linear, logistic and softmax regression: the network with no hidden layer, trained to its optimum."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.estimators.base import Classifier, Estimator, Regressor
from plainnet.model.record import LinearStatistics
from plainnet.parameters.declaring import docstring
from plainnet.parameters.table import (
    LinearRegressionParameters,
    LogisticRegressionParameters,
    SoftmaxRegressionParameters,
)
from plainnet.training.fitting import Fit
from plainnet.training.linear_choices import LinearChoices, train_linear_on
from plainnet.training.requests import choices_of

if TYPE_CHECKING:
    from plainnet.evaluation.summary import Summary

_COEFFICIENTS = """In the data's own units. `summary()` names them. If each column has one, they stand
        in the columns' order, and those for gaps are only in `summary()`.
    feature_importances_ : (n_features_in_,)
        For each column of X, the Euclidean length of all its coefficients: its levels' and its gap's too."""
_REGRESSION_ATTRIBUTES = f"""\
    coef_ : (features,), or (targets, features) if y was 2-D
        {_COEFFICIENTS}
    intercept_ : float, or (targets,)
    alpha_ : float
        The penalty that was used.
    history_ : dict of str to list of float
        The loss and MAE after each epoch; one value for a closed form.
"""
_CLASSIFIER_ATTRIBUTES = f"""\
    coef_ : (classes, features), or (1, features) for two classes
        {_COEFFICIENTS}
    intercept_ : (classes,), or (1,)
    C_ : float
        The C that was used.
    history_ : dict of str to list of float
        The log loss and accuracy after each Newton step.
"""


class LinearEstimator(Estimator):
    def _partial_fit(self, data: Dataset, classes: np.ndarray | None) -> Fit:
        return train_linear_on(data, cast(LinearChoices, choices_of(self)), self._fitted, classes)

    @property
    def _penalty(self) -> float:
        return cast(LinearStatistics, self._model.record.linear).penalty

    @property
    def _slopes(self) -> np.ndarray:
        return self._model.coefficients[1:][self._model.leader.plan.slope_order].T

    @property
    def feature_importances_(self) -> np.ndarray:
        model = self._model
        squares = np.square(model.coefficients[1:]).sum(axis=1)
        if not model.schema.columns:  # whose features are X's own
            return np.sqrt(squares)
        place = {column.name: at for at, column in enumerate(model.schema.columns)}
        features = model.leader.plan.features("numbers", "pixels", "sparse")
        places = np.array([place[feature.column] for feature in features], int)
        return np.sqrt(np.bincount(places, squares, len(place)))

    def summary(self) -> "Summary":
        """The coefficients by name, with standard errors, t, p and 95% intervals, and the goodness of fit.

        It prints as a table; `.coefficients` is a Polars frame, and `.r2`, `.aic` and others are numbers.
        """
        from plainnet.evaluation.summary import summarise

        return summarise(self._model, cast(LinearStatistics, self._model.record.linear))


@dataclass(repr=False, eq=False)
class LinearRegression(Regressor, LinearEstimator, LinearRegressionParameters):
    __doc__ = docstring(
        "Least squares, ridge, the lasso, or a generalised linear model, for one or several targets.",
        LinearRegressionParameters,
        _REGRESSION_ATTRIBUTES,
    )

    @property
    def alpha_(self) -> float:
        return self._penalty

    @property
    def coef_(self) -> np.ndarray:
        return self._slopes[0] if self._model.target.is_vector else self._slopes

    @property
    def intercept_(self) -> float | np.ndarray:
        model = self._model
        return model.coefficients[0, 0] if model.target.is_vector else model.coefficients[0]


class _LinearClassifier(Classifier, LinearEstimator):
    @property
    def C_(self) -> float:
        return 1 / self._penalty if self._penalty else float("inf")

    @property
    def coef_(self) -> np.ndarray:
        return self._slopes

    @property
    def intercept_(self) -> np.ndarray:
        return self._model.coefficients[0]


@dataclass(repr=False, eq=False)
class LogisticRegression(_LinearClassifier, LogisticRegressionParameters):
    __doc__ = docstring(
        "A sigmoid of a linear function. On more than two classes it is softmax regression.",
        LogisticRegressionParameters,
        _CLASSIFIER_ATTRIBUTES,
    )


@dataclass(repr=False, eq=False)
class SoftmaxRegression(_LinearClassifier, SoftmaxRegressionParameters):
    __doc__ = docstring(
        "A softmax of one linear function for each class. On two classes it is logistic regression.",
        SoftmaxRegressionParameters,
        _CLASSIFIER_ATTRIBUTES,
    )
