"""Estimators from other libraries. They follow scikit-learn's conventions, and get X as the user gave it."""

from dataclasses import dataclass
from typing import Any

import narwhals
import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.keys import SplitKeys
from plainnet.evaluation.metrics import Answers
from plainnet.model.target import Target
from plainnet.support.errors import require


@dataclass(frozen=True)
class Given:
    """Rows as the user passed them, for the user's own estimators, and as they were read."""

    X: Any
    y: Any
    data: Dataset

    def take(self, rows: np.ndarray, keys: SplitKeys | None) -> Any:
        """X without its target, its weights and any column of the groups `keys`, for these rows of `data`."""
        X, data = self.X, self.data
        no_features = [*data.target_names] if isinstance(self.y, str | list | tuple) else []
        no_features += [data.weight_name] if data.weight_name else []
        if keys and keys.by.kind == "group" and keys.column:
            no_features.append(keys.by.name)
        if no_features:
            X = narwhals.from_native(X, eager_only=True).drop(no_features, strict=False).to_native()
        return _safe_indexing(X, data.row_ids[rows])

    def features_of(self, model: Any) -> Any:
        """For every row of `data`: the columns that a fitted model names or, if it names none, as `take`."""
        names = list(getattr(model, "feature_names_in_", ()))
        if names and set(names) <= set(getattr(self.X, "columns", ())):
            return _safe_indexing(self.X[names], self.data.row_ids)
        return self.take(np.arange(self.data.rows), None)


def fit_afresh(model: Any, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Any:
    """A fitted copy. A pipeline's last step gets the weights."""
    keyword = f"{model.steps[-1][0]}__sample_weight" if isinstance(model, Pipeline) else "sample_weight"
    return clone(model, safe=False).fit(X, y, **({} if weights is None else {keyword: weights}))


def predicted_by(model: Any, X: Any, classes: np.ndarray | None) -> np.ndarray:
    """(rows, targets) or, given `classes`, each one's probability. One that the model lacks has none."""
    require(
        classes is None or hasattr(model, "predict_proba"),
        f"{type(model).__name__} gives no probabilities. Wrap it in scikit-learn's CalibratedClassifierCV.",
    )
    predicted = np.asarray(model.predict(X) if classes is None else model.predict_proba(X), np.float64)
    require(np.isfinite(predicted).all(), f"The predictions of {type(model).__name__} are not finite.")
    if classes is None:
        return predicted.reshape(len(predicted), -1)
    chances = np.zeros((len(predicted), len(classes)))
    chances[:, [classes.tolist().index(label) for label in model.classes_]] = predicted
    return chances


def decided_by(model: Any, X: Any, target: Target) -> np.ndarray | None:
    """(rows,) class numbers from a classifier's own `predict`, which may go by a threshold of its own."""
    return None if target.is_regression else target.truth(np.ravel(model.predict(X)))


def answers_of(model: Any, X: Any, target: Target, data: Dataset) -> Answers:
    """A fitted model's answers for `data`, whose rows are X's."""
    weights = np.ones(data.rows) if data.weights is None else data.weights
    predicted = predicted_by(model, X, None if target.is_regression else target.classes)
    return Answers(target, target.truth(data.y), predicted, weights, decided_by(model, X, target))
