"""Linear regression, and what it shares with the linear classifiers."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from math import inf
from numbers import Real
from typing import TYPE_CHECKING, Any, cast, get_args

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.encoders.base import TextEncoding
from plainnet.estimators.base import Estimator, Regressor
from plainnet.estimators.documentation import COLUMN_TYPES, REGRESSOR
from plainnet.estimators.learner import Reader
from plainnet.estimators.parameters import number, one_of
from plainnet.model.ensemble import Ensemble
from plainnet.model.record import LinearStatistics
from plainnet.support.errors import require
from plainnet.support.seeds import draw_seed
from plainnet.support.wording import option
from plainnet.training.linear.fitting import fit_linear
from plainnet.training.linear.incremental import update_least_squares
from plainnet.training.linear.inference import StandardErrors
from plainnet.training.linear.job import Job, LinearChoices, Solver, continued_job, open_job

if TYPE_CHECKING:
    from plainnet.evaluation.summary import Summary


LINEAR_PARAMETERS = f"""\
    l1_ratio : float
        The lasso's share of the penalty: 0 is ridge, 1 the lasso, and between them the elastic net.
    standard_errors : {{"classical", "robust", "cluster"}}
        For `summary()`. "robust" is HC3, and "cluster" takes its clusters from `fit`'s `groups`.
    fit_intercept : bool
    text_encoding : {{"tfidf", "counts", "subword"}}
{COLUMN_TYPES}"""


@dataclass(repr=False, eq=False, kw_only=True)
class LinearEstimator(Estimator):
    l1_ratio: float = 0.0
    standard_errors: str = "classical"
    fit_intercept: bool = True
    text_encoding: str = "tfidf"
    column_types: Mapping[Any, str] | None = None

    def _fit(self, read: Reader) -> tuple[Ensemble, Any]:
        choices, (data, validation) = self._choices(), read()
        seed = draw_seed(getattr(self, "random_state", 0))
        return fit_linear(data, choices, validation, seed)

    def _partial_fit(
        self, data: Dataset, labels: np.ndarray, earlier: Ensemble | None
    ) -> tuple[Ensemble, Any]:
        choices = self._choices()
        unable = {
            "a penalty chosen by cross-validation": choices.strength is None,
            "l1_ratio": choices.l1_ratio,
            "another loss": choices.target.loss not in (None, "squared_error"),
            "other standard errors": choices.standard_errors != "classical",
            "a threshold's goal": choices.target.goal,
            'class_weight="balanced"': isinstance(choices.class_weight, str),
        }
        for what, asked in unable.items():
            require(
                not asked,
                f"partial_fit sees each row once, and {what} needs them again. Give fit a scan_table.",
            )
        if earlier:
            return self._update(
                continued_job(data, earlier, choices.class_weight), cast(float, choices.strength), earlier
            )
        with open_job(data, choices, None, labels) as job:
            return self._update(job, cast(float, choices.strength), None)

    def _choices(self) -> LinearChoices:
        require(
            isinstance(self.fit_intercept, bool | np.bool_),
            f"{option('fit_intercept')} must be True or False, not {self.fit_intercept!r}.",
        )
        return LinearChoices(
            self._strength(),
            number(Real, lambda value: 0 <= value <= 1, "from 0 to 1")("l1_ratio", self.l1_ratio),
            bool(self.fit_intercept),
            one_of(*get_args(TextEncoding))("text_encoding", self.text_encoding),
            one_of(*get_args(Solver))("solver", getattr(self, "solver", "auto")),
            one_of(*get_args(StandardErrors))("standard_errors", self.standard_errors),
            getattr(self, "class_weight", None),
            self._target_options(),
        )

    def _strength(self) -> float | None:
        """Its alpha or its C, checked, as `LinearChoices.strength`."""
        raise NotImplementedError

    def _update(self, job: Job, strength: float, earlier: Ensemble | None) -> tuple[Ensemble, Any]:
        raise NotImplementedError

    @property
    def _penalty(self) -> float:
        return cast(LinearStatistics, self._model.record.linear).penalty

    @property
    def _slopes(self) -> np.ndarray:
        return self._model.coefficients[1:][self._model.leader.plan.coefficient_order].T

    def summary(self) -> "Summary":
        """The coefficients by name, with standard errors, t, p and 95% intervals, and the goodness of fit.

        It prints as a table; `.coefficients` is a Polars frame, and `.r2`, `.aic` and others are numbers.
        """
        from plainnet.evaluation.summary import summarise

        return summarise(self._model, cast(LinearStatistics, self._model.record.linear))


@dataclass(repr=False, eq=False)
class LinearRegression(Regressor, LinearEstimator):
    __doc__ = f"""Least squares, ridge, the lasso, or a generalised linear model, for one or several targets.

    Parameters
    ----------
    solver : {{"auto", "normal", "batch_gd", "minibatch_gd", "sgd"}}
        "auto" is as accurate as float64 data allow. "normal" is the normal equation. The three gradient
        descents scale the features and choose their own rate. Those four are for least squares and ridge.
    alpha : float or "auto"
        The penalty, on the scale of scikit-learn's Ridge: the objective is
        Σ w·loss + alpha·[(1 − l1_ratio)·‖coef_‖² + 2·l1_ratio·‖coef_‖₁]. "auto" cross-validates it.
{REGRESSOR}{LINEAR_PARAMETERS}    random_state : int, RandomState or None
        Shuffles the rows for "minibatch_gd" and "sgd".

    Attributes
    ----------
    coef_ : (features,), or (targets, features) if y was 2-D
        In the data's own units. `summary()` names them.
    intercept_ : float, or (targets,)
    alpha_ : float
        The penalty that was used.
    history_ : dict of str to list of float
        The loss and MAE after each epoch; one value for a closed form.
    """

    solver: str = "auto"
    _: KW_ONLY
    alpha: float | str = 0.0
    random_state: int | np.random.RandomState | None = None

    def _strength(self) -> float | None:
        check = number(Real, lambda value: 0 <= value < inf, 'a number of at least 0, or "auto"')
        return None if isinstance(self.alpha, str) and self.alpha == "auto" else check("alpha", self.alpha)

    def _update(self, job: Job, strength: float, earlier: Ensemble | None) -> tuple[Ensemble, Any]:
        return update_least_squares(job, strength, earlier, self._carried)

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
