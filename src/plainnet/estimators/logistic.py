"""Logistic and softmax regression: the network with no hidden layer, trained to its optimum."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import Tags

from plainnet.estimators.base import Classifier
from plainnet.estimators.linear import LinearEstimator
from plainnet.estimators.parameters import number
from plainnet.model.ensemble import Ensemble
from plainnet.training.linear.fitting import fit_classification
from plainnet.training.linear.incremental import update_classifier
from plainnet.training.linear.job import Job

_SHARED_DOCUMENTATION = """
    Parameters
    ----------
    C : float
        As in scikit-learn, the objective is C·Σ w·(log loss) + ½‖coef_‖². `float("inf")` is no penalty.
    fit_intercept : bool
    text_encoding : {"tfidf", "counts", "subword"}
    column_types : dict
        Column name or position to "number", "category", "date", "text" or "ignored".

    Attributes
    ----------
    coef_ : (classes, features), or (1, features) for two classes
        In the data's own units. `summary()` names them.
    intercept_ : (classes,), or (1,)
    history_ : dict of str to list of float
        The log loss and accuracy after each Newton step.
    """


@dataclass(repr=False, eq=False)
class _LinearClassifier(Classifier, LinearEstimator):
    C: float = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    text_encoding: str = "tfidf"
    column_types: Mapping[Any, str] | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _checked_penalty(self) -> float:
        return number(Real, lambda value: value > 0, "a positive number")("C", self.C)

    def _solve(self, job: Job, C: float) -> tuple[Ensemble, Any]:
        return fit_classification(job, C), None

    def _update(self, job: Job, C: float, earlier: Ensemble | None) -> tuple[Ensemble, Any]:
        return update_classifier(job, C, earlier, self._carried)

    @property
    def coef_(self) -> np.ndarray:
        return self._slopes

    @property
    def intercept_(self) -> np.ndarray:
        return self._model.coefficients[0]


class LogisticRegression(_LinearClassifier):
    __doc__ = (
        "A sigmoid of a linear function. On more than two classes it is softmax regression.\n"
        + _SHARED_DOCUMENTATION
    )


class SoftmaxRegression(_LinearClassifier):
    __doc__ = (
        "A softmax of one linear function for each class. On two classes it is logistic regression.\n"
        + _SHARED_DOCUMENTATION
    )
