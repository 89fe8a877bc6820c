"""What the MLPs and the blends offer once they are fitted."""

from typing import Any

import numpy as np
import polars as pl

from plainnet.estimators.base import Estimator, Regressor
from plainnet.estimators.saved import candidates_frame
from plainnet.model.ensemble import Ensemble

CANDIDATES = """\
    candidates_ : polars.DataFrame
        A row for each setting tried: its `name`, held-out `loss`, `weight` in the model and `seconds`.
    generated_features_ : list of str
        Any sums, differences, products and ratios of columns that the fit found useful, such as "a / b".
"""


class PortfolioEstimator(Estimator):
    @property
    def candidates_(self) -> pl.DataFrame:
        return candidates_frame(self.model_.record)

    @property
    def generated_features_(self) -> list[str]:
        return self.model_.generated_features


class QuantileRegressor(Regressor):
    def predict_quantiles(self, X: Any) -> np.ndarray:
        """(rows, quantiles), in the order of the `quantiles` parameter. They never cross."""
        return self._predict_with(Ensemble.predict_quantiles, X)
