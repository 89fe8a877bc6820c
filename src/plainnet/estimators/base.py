"""What every estimator shares: reading its input, predicting, and saving."""

from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from plainnet.columns.inputs import conform_table, infer_table
from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.datasets.dataset import Dataset, line_up
from plainnet.model.file import write_model
from plainnet.model.target import GivenTarget, declared_classes
from plainnet.support.cores import thread_count
from plainnet.support.errors import require
from plainnet.support.extras import require_extra
from plainnet.support.files import check_output
from plainnet.training.history import History
from plainnet.training.model import FittedModel


class Estimator(BaseEstimator):
    """`fit` sets `model_`, which is plain data. Every other fitted attribute is read from it."""

    _model_type: ClassVar[type]
    model_: Any
    _carried: Any = None  # what `partial_fit` needs beside the model; pickled, but not saved

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def _model(self) -> FittedModel:
        if "model_" not in self.__dict__:
            check_is_fitted(self)
        return self.model_

    @property
    def n_features_in_(self) -> int:
        plan = self._model.plan
        return len(plan.schema.columns) or plan.schema.width or plan.inputs.pixels

    @property
    def feature_names_in_(self) -> np.ndarray:
        schema = self._model.plan.schema
        if schema.kind != "frame":
            raise AttributeError("feature_names_in_ exists only after fitting on named columns.")
        return np.array([column.name for column in schema.columns], dtype=object)

    @property
    def history_(self) -> History:
        return self._model.history

    def _read_training(
        self, X: Any, y: Any, sample_weight: Any, groups: Any = None
    ) -> tuple[Schema, Dataset]:
        table = infer_table(X, getattr(self, "column_types", None))
        schema = table.schema
        return schema, line_up(table, y, is_classifier(self), sample_weight, groups)

    def _read_chunk(
        self, X: Any, y: Any, classes: Any, sample_weight: Any
    ) -> tuple[Schema, Dataset, GivenTarget]:
        """`partial_fit`'s rows, and the values that a first call should fit the target to."""
        require(classes is None or is_classifier(self), "classes applies only to a classifier.")
        if "model_" not in self.__dict__:
            schema, data = self._read_training(X, y, sample_weight)
        else:
            schema, data = (
                self._model.plan.schema,
                line_up(self._read(X), y, is_classifier(self), sample_weight),
            )
        if not is_classifier(self) or data.y.values.ndim == 2:
            return schema, data, data.y
        known = self._model.target.classes if "model_" in self.__dict__ else None
        return schema, data, declared_classes(data.y, classes, known)

    def _read(self, X: Any) -> Table:
        return conform_table(X, self._model.plan.schema, type(self).__name__)

    def _predict_values(self, X: Any) -> np.ndarray:
        return self._model.predict(self._read(X), thread_count(getattr(self, "n_jobs", None)))

    def predict(self, X: Any) -> np.ndarray:
        """Predict a value or a class for each row, shaped and typed as `y` was in `fit`.

        Parameters
        ----------
        X : the kind of input given to `fit`, or a list of dicts, or one dict
            Named columns are matched by name, and others are ignored.
        """
        return self._model.target.point_predictions(self._predict_values(X))

    def explain(self, X: Any) -> pl.DataFrame:
        """Split each prediction into a contribution for each original column and a `baseline`.

        Each row of the frame adds up to the prediction or, for a classifier, to a log-odds: of the second
        class against the first or, among more, of the predicted class against the runner-up. A linear model's
        contributions are exact, and measured from the average training row. A network's are Shapley values,
        measured from a row of central numbers, unseen categories and no text.
        """
        from plainnet.evaluation.explanations import explain

        table = self._read(X)
        return explain(self.model_, table, thread_count(getattr(self, "n_jobs", None)))

    def report(self, X: Any, y: Any, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page on how the model does on these rows, and why.

        Give rows that it was not trained on. The page shows a few of them.
        """
        from plainnet.evaluation.scored import score_rows
        from plainnet.report.model_report import Run, write_report

        check_output(path)
        data = line_up(self._read(X), y, is_classifier(self))
        scored = score_rows(
            self.model_, data.table, data.y.values, thread_count(getattr(self, "n_jobs", None))
        )
        unabridged = BaseEstimator.__repr__(self, N_CHAR_MAX=10_000)
        command = f"model = {unabridged}.fit(X_train, y_train)\nmodel.report(X, y, path)"
        write_report(scored, Run(self.get_params(deep=False), command), path)

    def to_onnx(self, path: str | PathLike[str]) -> None:
        """Write the model and its preprocessing as one ONNX graph, once ONNX Runtime agrees with `predict`.

        A table's graph has one input for each used column, under its name. See docs/onnx.md.
        """
        check_is_fitted(self)
        require_extra("onnx", "onnx", "onnxruntime")
        from plainnet.export.onnx.export import write_onnx

        write_onnx(self.model_, path)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, which `plainnet.load` opens. It holds no pickle or training rows."""
        model = self._model
        # A user's subclass is saved as the plainnet class that it extends.
        own_class = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("plainnet."))
        names = own_class._get_param_names()  # type: ignore[attr-defined]
        write_model(Path(path), own_class.__name__, {name: getattr(self, name) for name in names}, model)


class Regressor(RegressorMixin, Estimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class Classifier(ClassifierMixin, Estimator):
    @property
    def classes_(self) -> np.ndarray:
        return self._model.target.classes

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes): the probability of each class in `classes_`."""
        return self._predict_values(X)
