"""Networks, a linear model and boosted trees in one model."""

from dataclasses import dataclass

from plainnet.estimators.base import Classifier
from plainnet.estimators.portfolio import CANDIDATES, PortfolioEstimator, QuantileRegressor
from plainnet.parameters.declaring import docstring
from plainnet.parameters.table import BlendClassifierParameters, BlendRegressorParameters

_HOW = """ by a weighted mean of networks, a linear model and boosted trees.

    Held-out rows set the weights. Training needs the extra `blend`, for LightGBM; a saved model does not."""


@dataclass(repr=False, eq=False)
class BlendRegressor(QuantileRegressor, PortfolioEstimator, BlendRegressorParameters):
    __doc__ = docstring("Predicts one or several numbers" + _HOW, BlendRegressorParameters, CANDIDATES)
    _learns_by_chunks = False  # trees cannot


@dataclass(repr=False, eq=False)
class BlendClassifier(Classifier, PortfolioEstimator, BlendClassifierParameters):
    __doc__ = docstring(
        "Predicts a class, or several labels a row," + _HOW, BlendClassifierParameters, CANDIDATES
    )
    _learns_by_chunks = False
