"""What every rival shares: raw input in, rows held out to stop on, predictions in the user's terms."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from plainnet.columns.inputs import ColumnTypes, conform_table
from plainnet.columns.photos import decode_column, decode_training_column
from plainnet.columns.pixels import image_table
from plainnet.columns.schema import Column, Schema
from plainnet.columns.table import Table
from plainnet.columns.targets import guess_task
from plainnet.datasets.arguments import read_dataset, split_off_target, split_off_target_types
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.resampling import member_folds
from plainnet.datasets.tags import find_tags
from plainnet.support.errors import require, warn
from plainnet.support.wording import listed
from plainnet.training.targets import fit_target

_FEWEST_ROWS = 4
_NO_TAGS = "The target holds tags, and rivals and compare take one target. Fit an MLP or a linear model."
_SMALL = 2000  # rows; a tenth of fewer is too noisy to stop on


def read_one_target(
    X: Any,
    y: Any,
    task: str,
    column_types: ColumnTypes | None = None,
    schema: Schema | None = None,
    name: str = "the model",
    **arguments: Any,
) -> Dataset:
    """The rows that have a target. With `task="auto"`, the target shows whether it holds classes."""
    if isinstance(X, Dataset):
        require(not X.tags, _NO_TAGS)
        return X
    tasks = ("auto", "classification", "regression")
    require(task in tasks, f"task must be one of {', '.join(tasks)}; got {task!r}.")
    require(y is not None, "y is missing: pass the values to predict.")
    column_types, target_types = split_off_target_types(X, y, column_types)
    if isinstance(y, str):
        X, y, column_types = split_off_target(X, y, column_types)
    require(schema is not None or find_tags(y) is None, _NO_TAGS)
    shape = np.shape(y)
    require(shape and shape[1:] in ((), (1,)), f"Rivals predict one target, but y is shaped {shape}.")
    if len(shape) == 2:
        y = np.asarray(y)[:, 0]
    classification = (guess_task(y) if task == "auto" else task) == "classification"
    data = read_dataset(
        X, y, classification, column_types=column_types, schema=schema, model_name=name, **arguments
    )
    return replace(data, target_is_typed=bool(target_types))


def _stopping_split(data: Dataset, fraction: float, seed: int) -> tuple[Dataset, Dataset]:
    """Rows for a single model to train on, with a row of every class, and rows to stop on."""
    held_out = member_folds(data, 1, fraction, seed).of(data)[0].validation
    if (classes := data.class_numbers) is not None:
        held_out = held_out[np.bincount(classes)[classes[held_out]] > 1]
    if not len(held_out):  # too few rows to spare any: stop on the training loss
        return data, data
    return data.take(np.setdiff1d(np.arange(data.rows), held_out)), data.take(held_out)


def _without_photos(table: Table, fitted: Schema | None = None) -> Table:
    """Photos alone become pixels. No rival reads them beside other columns."""
    schema = table.schema
    if not table.photos:
        return table
    if schema.photo_column:
        if fitted and fitted.image_shape:
            return image_table(decode_column(table.photos[0], fitted.image_shape, fitted.tones), fitted.tones)
        return image_table(*decode_training_column(table.photos[0]))
    require(len(schema.used) > len(table.photos), "A rival reads one column of images, not several.")
    if not fitted:
        warn(f"A rival reads images only alone, so it goes without {listed(schema.names('image'))}.")
    columns = (Column(each.name, "ignored") if each.type == "image" else each for each in schema.columns)
    return replace(table, schema=replace(schema, columns=tuple(columns)), photos=())


@dataclass(repr=False, eq=False)
class Rival(BaseEstimator):
    """A subclass supplies `_fit` and `_outputs`, which deal in class numbers, scaled targets and logits."""

    _: KW_ONLY
    task: str = "auto"
    column_types: Mapping[Any, str] | None = None
    random_state: int | None = 0

    _takes_weights: ClassVar[bool] = False  # `_weights` then has those of the two sets of rows, during `_fit`

    def fit(self, X: Any, y: Any, *, X_val: Any = None, y_val: Any = None) -> Self:
        """Train on any X that `MLPClassifier` takes, and stop early.

        Without `X_val` and `y_val`, a tenth of the rows is held out for that, or a fifth of under 2,000.
        """
        y_val = y if isinstance(y, str) and y_val is None and X_val is not None else y_val
        require((X_val is None) == (y_val is None), "Give both X_val and y_val, or neither.")
        self.__dict__.pop("fitted_", None)
        data = read_one_target(X, y, self.task, self.column_types)
        require(data.weights is None or self._takes_weights, f"{type(self).__name__} does not take weights.")
        self._given_schema = data.table.schema
        data = replace(data, table=_without_photos(data.table))
        self.schema_ = data.table.schema
        require(
            data.table.length >= _FEWEST_ROWS, f"{type(self).__name__} needs {_FEWEST_ROWS} rows or more."
        )
        self.target_ = fit_target(data, standardise=True)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        if X_val is None:
            training, validation = _stopping_split(data, 0.2 if data.rows < _SMALL else 0.1, seed)
        else:
            task = "classification" if data.classification else "regression"
            given = read_one_target(X_val, y_val, task, None, self._given_schema, type(self).__name__)
            training, validation = data, replace(given, table=_without_photos(given.table, self.schema_))
        self._weights = training.weights, validation.weights
        self._fit(training.table, self._truth(training), validation.table, self._truth(validation), seed)
        del self._weights
        self.fitted_ = True
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A value or a class for each row."""
        decoded = self._decoded(X)
        return self.target_.point_predictions(decoded)

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes): the probability of each class in `classes_`."""
        check_is_fitted(self)
        require(
            not self.target_.is_regression, 'This is a regressor. For classes, pass task="classification".'
        )
        return self._decoded(X)

    @property
    def classes_(self) -> np.ndarray:
        if self.target_.is_regression:
            raise AttributeError("A regressor has no classes_.")
        return self.target_.classes

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² or the accuracy, as in scikit-learn."""
        X, y = split_off_target(X, y)[:2] if isinstance(y, str) else (X, y)
        predicted = self.predict(X)
        metric = r2_score if self.target_.is_regression else accuracy_score
        return float(metric(y, predicted, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        """With `task="auto"`, it is neither a classifier nor a regressor until it has been fitted."""
        tags, fitted = super().__sklearn_tags__(), self.__dict__.get("target_")
        if self.task == "classification" or (self.task == "auto" and fitted and not fitted.is_regression):
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        elif self.task == "regression" or fitted:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "fitted_" in self.__dict__

    def _fit(
        self, table: Table, truth: np.ndarray, val_table: Table, val_truth: np.ndarray, seed: int
    ) -> None:
        raise NotImplementedError

    def _outputs(self, table: Table) -> np.ndarray:
        raise NotImplementedError

    def _warm_up(self) -> None:
        """Pay the costs that a process pays only once, so that `compare` does not count them as training."""

    def _conform(self, X: Any) -> Table:
        check_is_fitted(self)
        return _without_photos(conform_table(X, self._given_schema, type(self).__name__), self.schema_)

    def _decoded(self, X: Any) -> np.ndarray:
        table = self._conform(X)
        outputs = self._outputs(table) if table.length else np.empty(0)
        return self.target_.decode(np.reshape(outputs, (table.length, self.target_.outputs)))

    def _truth(self, data: Dataset) -> np.ndarray:
        return self.target_.encode(data.y)[:, 0]
