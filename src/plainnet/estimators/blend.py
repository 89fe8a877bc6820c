"""Networks, a linear model and boosted trees in one model."""

from dataclasses import dataclass, replace

from plainnet.estimators.base import Classifier
from plainnet.estimators.documentation import documentation
from plainnet.estimators.portfolio import PortfolioEstimator, QuantileRegressor
from plainnet.support.extras import require_extra
from plainnet.training.settings import Choices

_WHAT = """ by a weighted mean of networks, a linear model and boosted trees.

    Held-out rows set the weights. Training needs the extra `blend`, for LightGBM; a saved model does not."""


class _Blend(PortfolioEstimator):
    _learns_by_chunks = False  # trees cannot

    def _choices(self) -> Choices:
        require_extra("blend", "lightgbm")
        return replace(super()._choices(), blend=True)


@dataclass(repr=False, eq=False)
class BlendRegressor(QuantileRegressor, _Blend):
    __doc__ = documentation("Predicts one or several numbers" + _WHAT, regressor=True, mlp=False)


@dataclass(repr=False, eq=False)
class BlendClassifier(Classifier, _Blend):
    __doc__ = documentation("Predicts a class, or several labels a row," + _WHAT, regressor=False, mlp=False)
