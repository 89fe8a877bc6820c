"""Whether a least-squares model's errors are as its standard errors and intervals assume."""

from dataclasses import dataclass

import numpy as np
import scipy

from plainnet.evaluation.scored import Scored

_FEWEST_ROWS, _UNLIKELY = 20, 0.01


@dataclass(frozen=True)
class Residuals:
    errors: np.ndarray  # actual − predicted
    bend: bool
    funnel: bool  # their size follows the prediction
    robust: bool  # the standard errors allow for that
    far: float  # the share beyond three typical deviations


def check_residuals(scored: Scored) -> Residuals | None:
    """Of the first target. None for another kind of model, too few rows, or an exact fit."""
    if not (linear := scored.model.record.linear) or scored.target.error != "rmse":
        return None
    fitted = scored.predicted[known := ~np.isnan(scored.truth[:, 0]), 0]
    errors = scored.truth[known, 0] - fitted
    if len(errors) < _FEWEST_ROWS or not np.ptp(fitted) or errors.std() <= 1e-9 * fitted.std():
        return None
    ranks, typical = scipy.stats.rankdata(fitted), scipy.stats.median_abs_deviation(errors, scale="normal")
    return Residuals(
        errors,
        _is_related(np.square(ranks - ranks.mean()), errors),
        _is_related(ranks, np.abs(errors)),
        linear.standard_errors != "classical",
        float(np.mean(np.abs(errors - np.median(errors)) > 3 * typical)),
    )


def _is_related(x: np.ndarray, y: np.ndarray) -> bool:
    """By the correlation's sandwich error, so that a funnel is not taken for a bend."""
    products = (x - x.mean()) * (y - y.mean())
    return bool(abs(products.sum()) > scipy.stats.norm.isf(_UNLIKELY / 2) * np.sqrt(products @ products))
