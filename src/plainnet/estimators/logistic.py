"""Logistic and softmax regression: the network with no hidden layer, trained to its optimum."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from plainnet.estimators.base import Classifier
from plainnet.estimators.documentation import CLASSIFIER
from plainnet.estimators.linear import LINEAR_PARAMETERS, LinearEstimator
from plainnet.estimators.parameters import number
from plainnet.model.ensemble import Ensemble
from plainnet.training.linear.incremental import update_classifier
from plainnet.training.linear.job import Job

_SHARED_DOCUMENTATION = f"""
    Parameters
    ----------
    C : float or "auto"
        As in scikit-learn, the objective is C·Σ w·(log loss) + ½(1 − l1_ratio)·‖coef_‖² + l1_ratio·‖coef_‖₁.
        `float("inf")` is no penalty, and "auto" cross-validates it.
{CLASSIFIER}{LINEAR_PARAMETERS}
    Attributes
    ----------
    coef_ : (classes, features), or (1, features) for two classes
        In the data's own units. `summary()` names them.
    intercept_ : (classes,), or (1,)
    C_ : float
        The C that was used.
    history_ : dict of str to list of float
        The log loss and accuracy after each Newton step.
    """


@dataclass(repr=False, eq=False)
class _LinearClassifier(Classifier, LinearEstimator):
    C: float | str = 1.0
    _: KW_ONLY
    class_weight: Mapping[Any, float] | str | None = None

    def _strength(self) -> float | None:
        check = number(Real, lambda value: value > 0, 'a positive number, or "auto"')
        return None if isinstance(self.C, str) and self.C == "auto" else 0.5 / check("C", self.C)

    def _update(self, job: Job, strength: float, earlier: Ensemble | None) -> tuple[Ensemble, Any]:
        return update_classifier(job, float(self.C), earlier, self._carried)

    @property
    def C_(self) -> float:
        return 1 / self._penalty if self._penalty else float("inf")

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
