"""Linear regression, and what it shares with the linear classifiers."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from math import inf
from numbers import Real
from typing import TYPE_CHECKING, Any, cast, get_args

import numpy as np
from sklearn.utils import check_random_state

from plainnet.datasets.dataset import Dataset
from plainnet.encoders.base import TextEncoding
from plainnet.estimators.base import Estimator, Reader, Regressor
from plainnet.estimators.parameters import number, one_of
from plainnet.model.ensemble import Ensemble
from plainnet.model.record import LinearStatistics
from plainnet.support.errors import require
from plainnet.support.wording import either, option
from plainnet.training.linear.fitting import Solver, fit_regression
from plainnet.training.linear.incremental import update_least_squares
from plainnet.training.linear.job import Job, continued_job, open_job

if TYPE_CHECKING:
    from plainnet.evaluation.summary import Summary


class LinearEstimator(Estimator):
    fit_intercept: bool
    text_encoding: str

    def _fit(self, read: Reader) -> tuple[Ensemble, Any]:
        (intercept, text, penalty), (data, validation) = self._checked_parameters(), read()
        require(
            getattr(self, "solver", "auto") == "auto" or not data.stream,
            f"Streamed least squares is always solved exactly. Leave out {option('solver')}, or "
            f"{either('use read_table', 'pass --no-stream')}.",
        )
        with open_job(data, intercept, text, validation) as job:
            return self._solve(job, penalty)

    def _partial_fit(
        self, data: Dataset, labels: np.ndarray, earlier: Ensemble | None
    ) -> tuple[Ensemble, Any]:
        intercept, text, penalty = self._checked_parameters()
        if earlier:
            return self._update(continued_job(data, earlier), penalty, earlier)
        with open_job(data, intercept, text, None, labels) as job:
            return self._update(job, penalty, None)

    def _checked_parameters(self) -> tuple[bool, TextEncoding, float]:
        require(
            isinstance(self.fit_intercept, bool | np.bool_),
            f"{option('fit_intercept')} must be True or False, not {self.fit_intercept!r}.",
        )
        text = one_of(*get_args(TextEncoding))("text_encoding", self.text_encoding)
        return bool(self.fit_intercept), text, self._checked_penalty()

    def _checked_penalty(self) -> float:
        """Check this class's own parameters, and return its alpha or its C."""
        raise NotImplementedError

    def _solve(self, job: Job, penalty: float, /) -> tuple[Ensemble, Any]:
        """The model, and what `partial_fit` would need to go on from it."""
        raise NotImplementedError

    def _update(self, job: Job, penalty: float, earlier: Ensemble | None, /) -> tuple[Ensemble, Any]:
        raise NotImplementedError

    @property
    def _slopes(self) -> np.ndarray:
        return self._model.coefficients[1:][self._model.leader.plan.coefficient_order].T

    def summary(self) -> "Summary":
        """The coefficients by name, with standard errors, t, p and 95% intervals, and R².

        It prints as a table; `.coefficients` is a Polars frame and `.r2` a number.
        """
        from plainnet.evaluation.summary import summarise

        return summarise(self._model, cast(LinearStatistics, self._model.record.linear))


@dataclass(repr=False, eq=False)
class LinearRegression(Regressor, LinearEstimator):
    """Least squares or ridge regression, for one or several targets.

    Parameters
    ----------
    solver : {"auto", "normal", "batch_gd", "minibatch_gd", "sgd"}
        "auto" is as accurate as float64 data allow. "normal" is the normal equation. The three gradient
        descents scale the features and choose their own rate.
    fit_intercept : bool
    alpha : float
        The ridge penalty, as in scikit-learn's Ridge: the objective is Σ w·(y − ŷ)² + alpha·‖coef_‖².
    text_encoding : {"tfidf", "counts", "subword"}
    column_types : dict
        Column name or position to "number", "category", "date", "text" or "ignored".
    random_state : int, RandomState or None
        Shuffles the rows for "minibatch_gd" and "sgd".

    Attributes
    ----------
    coef_ : (features,), or (targets, features) if y was 2-D
        In the data's own units. `summary()` names them.
    intercept_ : float, or (targets,)
    history_ : dict of str to list of float
        The loss and MAE after each epoch; one value for a closed form.
    """

    solver: str = "auto"
    _: KW_ONLY
    fit_intercept: bool = True
    alpha: float = 0.0
    text_encoding: str = "tfidf"
    column_types: Mapping[Any, str] | None = None
    random_state: int | np.random.RandomState | None = None

    def _checked_penalty(self) -> float:
        one_of(*get_args(Solver))("solver", self.solver)
        return number(Real, lambda value: 0 <= value < inf, "a number of at least 0")("alpha", self.alpha)

    def _solve(self, job: Job, alpha: float) -> tuple[Ensemble, Any]:
        generator = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        return fit_regression(job, cast(Solver, self.solver), alpha, generator)

    def _update(self, job: Job, alpha: float, earlier: Ensemble | None) -> tuple[Ensemble, Any]:
        return update_least_squares(job, alpha, earlier, self._carried)

    @property
    def coef_(self) -> np.ndarray:
        return self._slopes[0] if self._model.target.is_vector else self._slopes

    @property
    def intercept_(self) -> float | np.ndarray:
        model = self._model
        return model.coefficients[0, 0] if model.target.is_vector else model.coefficients[0]
