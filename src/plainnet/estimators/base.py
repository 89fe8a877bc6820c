"""What every estimator shares: reading its input, predicting, and saving."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from math import prod
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import polars as pl
from scipy.special import logit
from sklearn import utils
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.datasets.arguments import (
    read_dataset,
    require_same_order,
    split_off_target,
    target_columns,
    with_ids,
)
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.labels import for_scoring
from plainnet.datasets.missing_codes import require_no_code_among_amounts, require_no_missing_codes
from plainnet.datasets.scan import TableScan
from plainnet.datasets.scanned import scan_for_scoring
from plainnet.datasets.tags import Tags
from plainnet.datasets.target_ends import ends_of
from plainnet.datasets.targets import declared_classes, read_y
from plainnet.engines.fused.predictor import fused_forward
from plainnet.evaluation.scored import ClassNames, expected_by, score_dataset
from plainnet.io.options import NOTHING_SETTLED, Roles, Settled
from plainnet.model.embedding import embed
from plainnet.model.ensemble import Ensemble, Forward
from plainnet.model.record import History
from plainnet.parameters.declaring import Parameters
from plainnet.prediction.one_row import predict_one_row
from plainnet.prediction.outputs import Outputs
from plainnet.prediction.predictor import checked, decide_on, predict_sets, predict_with, tables_of
from plainnet.pretrained.features import encoding_job
from plainnet.support.devices import thread_count
from plainnet.support.errors import notice, require, warn
from plainnet.support.extras import require_extra
from plainnet.support.files import check_output
from plainnet.training.fitting import Fit
from plainnet.training.requests import RowReader, checkpoint_of, fit_by, runtime_of, save_model

if TYPE_CHECKING:
    from plainnet.report.page import Report
    from plainnet.report.run import Run


class Estimator(BaseEstimator, Parameters):
    """`fit` sets `model_`, which is plain data. Every other fitted attribute is read from it.

    A public class is one of these with its set of parameters from `parameters.table`.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}  # for scikit-learn's routing
    _learns_by_chunks: ClassVar[bool] = True

    model_: Ensemble
    _state: Any = None  # as in `Fit`

    def __sklearn_tags__(self) -> utils.Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def _model(self) -> Ensemble:
        if "model_" not in self.__dict__:
            check_is_fitted(self)
        return self.model_

    @property
    def _fitted(self) -> Fit | None:
        return Fit(self.model_, self._state) if "model_" in self.__dict__ else None

    @property
    def _forward(self) -> Forward:
        return fused_forward(thread_count(getattr(self, "n_jobs", None)))

    def _encoding(self, keep: bool = False) -> AbstractContextManager[None]:
        return encoding_job(getattr(self, "n_jobs", None), keep)

    @property
    def n_features_in_(self) -> int:
        schema = self._model.schema
        return len(schema.columns) or schema.width or prod(schema.image_shape or ())

    @property
    def feature_names_in_(self) -> np.ndarray:
        schema = self._model.schema
        if schema.kind != "frame":
            raise AttributeError("feature_names_in_ exists only after fitting on named columns.")
        return np.array([column.name for column in schema.columns], dtype=object)

    @feature_names_in_.setter
    def feature_names_in_(self, names: None) -> None:
        """SHAP sets None so that an estimator will take arrays. These always do, so the names stay."""
        if names is not None:
            raise AttributeError("feature_names_in_ comes from the columns that fit was given.")

    @property
    def history_(self) -> History:
        return self._model.record.history

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
        tag_separator: str | None = None,
    ) -> Self:
        """Train on raw data.

        Parameters
        ----------
        X : frame, 2-D array, sparse matrix, sequence of strings, array of images, or `scan_table`'s result
            A pandas, Polars or Arrow frame may hold numbers, categories, dates, free text and gaps.
        y : (rows,), (rows, targets), a list of tags for each row, or the name of a column of X, or several
            A named column is no feature. A gap in one of several targets leaves the others in training.
        sample_weight : (rows,), or the name of a column of X, optional
        X_val, y_val : optional
            Validation rows. An MLP's members then train on all of X; a linear model only scores them.
        groups : (rows,), or the name of a column of X, optional
            Rows of one group are never split between a member's training and validation rows.
            Without it, an id that repeats, and within which y does not vary, is taken as the group.
        tag_separator : str, optional
            For a classifier: y's strings are tags, with this between them. Real or written lists need none.
        """
        require(tag_separator is None or is_classifier(self), "tag_separator applies only to a classifier.")
        y_val = y if isinstance(y, str) and y_val is None and X_val is not None else y_val
        require((X_val is None) == (y_val is None), "X_val and y_val must be given together.")

        def read() -> tuple[Dataset, Dataset | None]:
            if earlier := self._continued:
                data = self._read_like(earlier.schema, X, y, sample_weight, earlier.target.tags)
            else:
                time_by, settled = getattr(self, "time_by", None), checkpoint_of(self).settled()
                data = self._read_training(X, y, sample_weight, groups, time_by, tag_separator, settled)
            validation = None
            if X_val is not None:
                validation = self._read_like(data.table.schema, X_val, y_val, tags=data.tags)
            _require_no_codes(data, validation, earlier)
            return data, validation

        fitted = self._fit(read)
        self.model_, self._state = fitted.model, fitted.state
        return self

    def _fit(self, read: RowReader) -> Fit:
        return fit_by(self, read, runtime_of(self), checkpoint_of(self))

    @available_if(lambda self: self._learns_by_chunks)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more chunk of rows.

        `LinearRegression` becomes the exact fit to all the rows so far, whatever its solver. The others make
        one pass at a constant rate, and keep the optimiser's state. The first call fixes the settings, the
        classes, the columns' scales and the vocabulary, so give it a large and varied chunk. A level or a gap
        that first comes later is learnt from then on.

        Parameters
        ----------
        X, y, sample_weight : as for `fit`, but in memory
        classes : sequence, optional
            Every class that will ever appear, if the first chunk may lack some.
        """
        require(classes is None or is_classifier(self), "classes applies only to a classifier.")
        require(not isinstance(X, TableScan), "partial_fit takes one chunk in memory. Give a scan to fit.")
        earlier = self.__dict__.get("model_")
        data = (
            self._read_like(earlier.schema, X, y, sample_weight, earlier.target.tags)
            if earlier
            else replace(self._read_training(X, y, sample_weight), keys=None)  # nothing is held out
        )
        _require_no_codes(data, None, earlier)
        if data.classes is not None:
            classes = declared_classes(data.y, classes, earlier and earlier.target.classes)
        with self._encoding(keep=True):
            fitted = self._partial_fit(data, classes)
        self.model_, self._state = fitted.model, fitted.state
        if earlier and earlier.intervals and not fitted.model.normal_intervals:
            self.model_ = replace(fitted.model, intervals=earlier.intervals)
        return self

    def _partial_fit(self, data: Dataset, classes: np.ndarray | None) -> Fit:
        raise NotImplementedError

    @property
    def _continued(self) -> Ensemble | None:
        """The model that `fit` is to go on training, if any."""
        return None

    def _read_training(
        self,
        X: Any,
        y: Any,
        weights: Any,
        groups: Any = None,
        time_by: str | None = None,
        separator: str | None = None,
        settled: Settled = NOTHING_SETTLED,
    ) -> Dataset:
        types, exposure = getattr(self, "column_types", None), getattr(self, "exposure", None)
        if exposure and isinstance(types, Mapping | None):  # even a constant one must be read
            types = {exposure: "number", **(types or {})}
        return read_dataset(
            X,
            y,
            is_classifier(self),
            weights,
            groups,
            time_by=time_by,
            column_types=types,
            tag_separator=separator,
            settled=settled,
        )

    def _read_like(
        self, schema: Schema, X: Any, y: Any, weights: Any = None, tags: Tags | None = None
    ) -> Dataset:
        return read_dataset(
            X, y, is_classifier(self), weights, schema=schema, model_name=type(self).__name__, tags=tags
        )

    def _read_for_scoring(self, X: Any, y: Any, weights: Any = None) -> Dataset:
        target = self._model.target
        data = self._read_like(self._model.schema, X, y, weights, target.tags)
        return for_scoring(target.classes, data) if target.one_class_a_row else data

    def _tables(self, X: Any) -> Iterable[Table]:
        return tables_of(X, self._model, type(self).__name__)

    def _predict_with(self, method: Callable[..., np.ndarray], X: Any, *arguments: Any) -> np.ndarray:
        with self._encoding():
            return predict_with(method, X, self._model, type(self).__name__, *arguments, self._forward)

    def _predicted(self, X: Any) -> np.ndarray:
        """What `Ensemble.predict` gives for all the rows."""
        predicted = predict_one_row(self._model, X)
        return self._predict_with(Ensemble.predict, X) if predicted is None else predicted

    def _read_scan(self, X: TableScan, y: Any, roles: Roles) -> Dataset:
        return scan_for_scoring(X, expected_by(self._model, target_columns(y), roles))

    def _score(self, metric: str, usual: Callable[..., float], X: Any, y: Any, sample_weight: Any) -> float:
        if not isinstance(X, TableScan):
            target = self._model.target
            if target.width == 1 and not isinstance(sample_weight, str):
                X, y = split_off_target(X, y)[:2] if isinstance(y, str) else (X, y)
                require_same_order(X, y=y, sample_weight=sample_weight)
                if target.is_regression:
                    ends = ends_of(read_y(y, classification=False)[0])
                    require_no_code_among_amounts("y", ends, self._model.usual_range)
                if target.is_regression or (target.truth(np.ravel(y)) < len(target.labels)).all():
                    return usual(X, y, sample_weight)
            data = self._read_for_scoring(X, y, sample_weight)
            require_no_missing_codes(None, data, self._model.usual_range)
            if not (target.one_class_a_row or target.tags or np.isnan(target.truth(data.y)).any()):
                return usual(data.table, data.y, data.weights)
        else:
            require(
                isinstance(sample_weight, str | None), "With a scan, sample_weight is the name of a column."
            )
            data = self._read_scan(X, y, Roles(sample_weight))
        value = score_dataset(self.model_, data, self._forward).metrics[metric]
        if data.stream:  # last, so that it is read once
            require_no_missing_codes(None, data, self._model.usual_range)
        return np.nan if value is None else value

    def predict(self, X: Any) -> np.ndarray:
        """Predict a value or a class for each row, shaped and typed as `y` was in `fit`.

        Parameters
        ----------
        X : the kind of input given to `fit`, or a list of dicts, or one dict
            Named columns are matched by name, and others are ignored. A scan is read a chunk at a time.
        """
        return self._model.target.point_predictions(self._predicted(X))

    def decide(
        self,
        X: Any,
        precision: float | None = None,
        costs: Mapping[tuple[Any, Any], float] | None = None,
        reasons: int = 0,
    ) -> pl.DataFrame:
        """Answer each row or abstain, and say how sure the model is, how unusual the row is, and why.

        Parameters
        ----------
        X : as for `predict`
        precision : float, optional
            Abstain on the least sure rows, so that about this share of the answers is right.
        costs : dict of (true class, predicted class) to float, optional
            Answer with the class of least expected cost. Any other mistake costs 1, and a right answer 0.
        reasons : int, default=0
            How many of the cells or words that did most for each answer to name.

        Returns
        -------
        polars.DataFrame
            `prediction`, null where it abstains; `confidence`, the probability of the chosen class, if a row
            has one class; `unfamiliar`, about 1 for a usual training row and higher for one unlike any; and
            `reason_1`…, such as "late_60_days is 3".
        """
        outputs = Outputs(decide=True, precision=precision, costs=costs, reasons=reasons)
        outputs.check(self._model, getattr(self, "class_weight", None))
        with self._encoding():
            return decide_on(X, self.model_, type(self).__name__, self._forward, outputs)

    def embed(self, X: Any) -> np.ndarray:
        """(rows, width) float32: a vector for each row, near those of the rows that the model treats alike.

        It is the last hidden layer of the network with most weight. In a model with no hidden layer, it is
        each feature times the size of its weights.
        """
        with self._encoding():
            return predict_with(embed, X, self._model, type(self).__name__)

    def explain(self, X: Any, *, words: bool = False) -> pl.DataFrame:
        """Split each prediction into a contribution for each original column and a `baseline`.

        Each row of the frame adds up to the prediction or, for a classifier, to a log-odds: of the second
        class against the first or, among more, of the predicted class against the runner-up. A linear model's
        contributions are exact, and measured from the average training row. A network's are Shapley values,
        measured from a row of central numbers, unseen categories and no text.

        With `words`, the frame has a row for each word of each text: `row`, `column`, `word`, and the
        `contribution` that the same figure would lose if the word were left out. Those do not add up.
        """
        from plainnet.evaluation.explanations import explain
        from plainnet.evaluation.words import explain_words

        frames, rows, forward = [], 0, self._forward
        with self._encoding():
            for table in checked(self._tables(X), self.model_):
                job = self.model_, table, forward
                frames.append(explain_words(*job, rows) if words else explain(*job))
                rows += table.length
        return pl.concat(frames)

    def drift(self, X: Any) -> pl.DataFrame:
        """Compare new rows, or a scan, with the training rows.

        Returns
        -------
        polars.DataFrame
            A row for each column, the gravest first: `column`; `score`, from 0 to 1, the size of its change
            times how much the model relies on it; `drifted`; and the `reason` in words. If the predictions
            as a whole have moved, a warning says so, and if no column has drifted, so does a first row named
            "(predictions)". So `drifted` holds in some row exactly when `--fail-on-drift` would fail.
        """
        from plainnet.evaluation.drift import find_drift

        changes = find_drift(self._model, self._tables(X), self._forward)
        if changes.predictions:
            warn(changes.predictions)
        else:
            notice(changes.movement)
        return changes.table

    def report(
        self,
        X: Any,
        y: Any,
        path: str | PathLike[str] | None = None,
        *,
        class_names: ClassNames | None = None,
        id_column: str | None = None,
    ) -> "Report":
        """One self-contained HTML page on how the model does on these rows, and why. A notebook shows it.

        Parameters
        ----------
        X, y : as for `fit`
            Rows that it was not trained on. The page shows a few of them, and draws a sample of a scan.
        path : str or path, optional
            Where to write the page.
        class_names : sequence in the order of `classes_`, or dict of class to name, optional
            What to call the classes.
        id_column : str, optional
            A column of X by which to name the worst rows. No other dropped column's cells are shown.
        """
        from plainnet.evaluation.trial import Trial, enter
        from plainnet.report.writers import page_for

        if path is not None:
            check_output(path)
        if isinstance(X, TableScan):
            data = self._read_scan(X, y, Roles(id_column=id_column))
        else:
            data = self._read_for_scoring(X, y)
            if id_column is not None:
                data = with_ids(data, X, id_column)
        trial = Trial({type(self).__name__: enter(self.model_, data, self._forward)[0]}, data.sample)
        run = self._run("model.fit(X_train, y_train)\nmodel.report(X, y, path)")
        return trial.evaluation(page_for(trial, replace(run, class_names=class_names))).report(path)

    def _run(self, call: str) -> "Run":
        """For a page. `call` is the Python that would make it again from an unfitted `model`."""
        from plainnet.report.run import Run

        unabridged = BaseEstimator.__repr__(self, N_CHAR_MAX=10_000)
        return Run(self.get_params(deep=False), f"model = {unabridged}\n{call}")

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """In a notebook, what was learnt follows scikit-learn's picture of the parameters."""
        bundle = super()._repr_mimebundle_(**options)
        if "model_" in self.__dict__ and "text/html" in bundle:
            from plainnet.report.notebook import model_card

            bundle["text/html"] += model_card(self.model_)
        return bundle

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, which `plainnet.load` opens. It holds no pickle or training rows."""
        save_model(path, self, self._model)

    def to_onnx(self, path: str | PathLike[str], interval: float | None = None) -> None:
        """Write the model and its preprocessing as one ONNX graph, once ONNX Runtime agrees with `predict`.

        A table's graph has one input for each used column, under its name. See docs/onnx.md.
        With `interval`, a coverage such as 0.9, it also gives the bounds of `predict_interval`.
        """
        check_is_fitted(self)
        require_extra("onnx", "onnx", "onnxruntime")
        from plainnet.export.onnx.export import write_onnx

        write_onnx(self.model_, path, interval)


class Regressor(RegressorMixin, Estimator):
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """(rows, 2): bounds that hold the target for about `coverage` of rows like those in training.

        Those of least squares come from normal theory. The others are calibrated on errors in training.
        """
        return self._predict_with(Ensemble.predict_interval, X, coverage)

    def __sklearn_tags__(self) -> utils.Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², as in scikit-learn. As in `fit`, y may name a column, and X may be a scan."""
        return self._score("r2", super().score, X, y, sample_weight)


class Classifier(ClassifierMixin, Estimator):
    def __sklearn_tags__(self) -> utils.Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def threshold_(self) -> float | np.ndarray:
        target = self._model.target
        if target.is_multiclass:
            raise AttributeError("A model of more than two classes has no threshold_.")
        thresholds = target.thresholds or (0.5,) * target.width
        return thresholds[0] if target.is_binary else np.array(thresholds)

    @property
    def classes_(self) -> np.ndarray:
        return self._model.target.classes

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, as in scikit-learn. As in `fit`, y may name a column, and X may be a scan."""
        return self._score("accuracy", super().score, X, y, sample_weight)

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes): the probability of each class in `classes_`."""
        return self._predicted(X)

    def predict_set(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """(rows, classes) booleans: sets of `classes_` that hold the true one for about `coverage` of rows.

        They are as small as can be on average, so one is empty if no class is likely enough.
        """
        return self._predict_with(predict_sets, X, coverage)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of `predict_proba`."""
        return np.log(self.predict_proba(X).clip(min=np.finfo(float).tiny))

    def decision_function(self, X: Any) -> np.ndarray:
        """Log-odds, less those of any threshold, so that the second class or a label is predicted above 0.

        Among more classes, they are the log probabilities less their mean.
        """
        logs, target = self.predict_log_proba(X), self._model.target
        if target.is_multiclass:
            return logs - logs.mean(axis=1, keepdims=True)
        cut = logit(np.clip(self.threshold_, 1e-15, 1 - 1e-15))
        if target.is_binary:
            return logs[:, 1] - logs[:, 0] - (cut if target.positive_class else -cut)
        return logit(np.exp(logs).clip(max=np.nextafter(1, 0))) - cut


def _require_no_codes(data: Dataset, validation: Dataset | None, earlier: Ensemble | None) -> None:
    """A model that goes on training already has its classes, and knows which amounts are usual."""
    if earlier is None:
        require_no_missing_codes(data, validation)
    elif not data.classification:
        require_no_missing_codes(data, validation, earlier.usual_range)
