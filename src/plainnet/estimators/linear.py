"""Linear regression, and what it shares with the linear classifiers."""

from collections.abc import Mapping
from math import inf
from numbers import Real
from typing import TYPE_CHECKING, Any, Self, cast, get_args

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from plainnet.columns.inputs import conform_table
from plainnet.datasets.dataset import line_up
from plainnet.encoders.text import TextEncoding
from plainnet.estimators.base import Estimator, Regressor
from plainnet.estimators.parameters import number, one_of
from plainnet.support.errors import require
from plainnet.training.history import training_figures
from plainnet.training.linear.fitting import Solver, fit_regression
from plainnet.training.linear.incremental import update_least_squares
from plainnet.training.linear.job import Job, new_job, prepare
from plainnet.training.linear.model import LinearModel
from plainnet.training.linear.streamed import fit_streamed_linear
from plainnet.training.streams import Stream

if TYPE_CHECKING:
    from plainnet.evaluation.summary import Summary


class LinearEstimator(Estimator):
    _model_type = LinearModel
    model_: LinearModel
    fit_intercept: bool
    text_encoding: str

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit to raw data.

        Parameters
        ----------
        X : frame, 2-D array, sparse matrix, sequence of strings, or array of images
            A pandas, Polars or Arrow frame may hold numbers, categories, dates, free text and gaps.
        y : (rows,) or (rows, targets)
        sample_weight : (rows,), optional
        X_val, y_val : optional
            Rows to score in `history_`. They do not change the fit.
        groups : (rows,), optional
            Has no effect, since a linear model holds no rows out.
        """
        intercept, text, penalty = self._checked_parameters()
        require((X_val is None) == (y_val is None), "X_val and y_val must be given together.")
        schema, data = self._read_training(X, y, sample_weight, groups)
        validation, classification = None, is_classifier(self)
        if X_val is not None:
            validation = line_up(conform_table(X_val, schema, type(self).__name__), y_val, classification)
        job = prepare(schema, data, validation, classification, intercept, text)
        self.model_, self._carried = self._solve(job, penalty)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more chunk of rows.

        `LinearRegression` becomes the exact fit to all the rows so far, whatever its solver. A classifier
        makes one pass of Adam at a constant rate, and keeps the optimiser's state. The first call fixes the
        classes, the categories and the vocabulary.

        Parameters
        ----------
        X, y, sample_weight : as for `fit`
        classes : sequence, optional
            Every class that will ever appear, if the first chunk may lack some.
        """
        (intercept, text, penalty), earlier = self._checked_parameters(), self.__dict__.get("model_")
        schema, data, labels = self._read_chunk(X, y, classes, sample_weight)
        if earlier is None:
            job = prepare(schema, data, None, is_classifier(self), intercept, text, labels)
        else:
            rows = earlier.plan.encode(data.table)
            job = new_job(earlier.plan, earlier.target, data, rows, earlier.fit_intercept)
            job.history.update(training_figures(earlier.history))
        self.model_, self._carried = self._update(job, penalty, earlier)
        return self

    def _fit_stream(self, stream: Stream) -> Self:
        _, text, penalty = self._checked_parameters()
        require(
            getattr(self, "solver", "auto") == "auto",
            "Streamed least squares is always solved exactly. Leave out --solver, or pass --no-stream.",
        )
        classification = is_classifier(self)
        self.model_ = fit_streamed_linear(
            stream, classification, 1 / penalty if classification else penalty, text
        )
        self._carried = None
        return self

    def _checked_parameters(self) -> tuple[bool, TextEncoding, float]:
        require(
            isinstance(self.fit_intercept, bool | np.bool_),
            f"fit_intercept must be True or False, not {self.fit_intercept!r}.",
        )
        text = one_of(*get_args(TextEncoding))("text_encoding", self.text_encoding)
        return bool(self.fit_intercept), text, self._checked_penalty()

    def _checked_penalty(self) -> float:
        """Check this class's own parameters, and return its alpha or its C."""
        raise NotImplementedError

    def _solve(self, job: Job, penalty: float, /) -> tuple[LinearModel, Any]:
        """The model, and what `partial_fit` would need to go on from it."""
        raise NotImplementedError

    def _update(self, job: Job, penalty: float, earlier: LinearModel | None, /) -> tuple[LinearModel, Any]:
        raise NotImplementedError

    def summary(self) -> "Summary":
        """The coefficients by name, with standard errors, t, p and 95% intervals, and R².

        It prints as a table; `.coefficients` is a Polars frame and `.r2` a number.
        """
        from plainnet.evaluation.summary import summarise

        return summarise(self._linear_model)

    @property
    def _linear_model(self) -> LinearModel:
        return cast(LinearModel, self._model)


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

    def __init__(
        self,
        solver: str = "auto",
        *,
        fit_intercept: bool = True,
        alpha: float = 0.0,
        text_encoding: str = "tfidf",
        column_types: Mapping[Any, str] | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.solver = solver
        self.fit_intercept = fit_intercept
        self.alpha = alpha
        self.text_encoding = text_encoding
        self.column_types = column_types
        self.random_state = random_state

    def _checked_penalty(self) -> float:
        one_of(*get_args(Solver))("solver", self.solver)
        return number(Real, lambda value: 0 <= value < inf, "a number of at least 0")("alpha", self.alpha)

    def _solve(self, job: Job, alpha: float) -> tuple[LinearModel, Any]:
        generator = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        return fit_regression(job, cast(Solver, self.solver), alpha, generator)

    def _update(self, job: Job, alpha: float, earlier: LinearModel | None) -> tuple[LinearModel, Any]:
        return update_least_squares(job, alpha, earlier, self._carried)

    @property
    def coef_(self) -> np.ndarray:
        model = self._linear_model
        return model.theta[1:, 0] if model.target.is_vector else model.theta[1:].T

    @property
    def intercept_(self) -> float | np.ndarray:
        model = self._linear_model
        return model.theta[0, 0] if model.target.is_vector else model.theta[0]
