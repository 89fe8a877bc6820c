"""`Predictor`, and what it shares with the estimators."""

import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.inputs import conform_table
from plainnet.columns.table import Table
from plainnet.encoders.rows import Rows
from plainnet.evaluation.novelty import warn_if_unlike_training
from plainnet.model.embedding import embed
from plainnet.model.ensemble import Ensemble, Forward, Group, numpy_forward
from plainnet.model.file import read_model
from plainnet.prediction.columns import as_series, decision_columns
from plainnet.prediction.decisions import class_sets
from plainnet.prediction.outputs import Outputs
from plainnet.support.devices import thread_count
from plainnet.support.errors import require

# In rows × members. NumPy takes a few seconds over the second, which is what the kernel costs to load.
_SMALL_CALL, _LARGE_JOB = 2_000, 200_000


class GrowingForward:
    """NumPy's forward pass, until the job turns out large. Small calls never add up to a pause to compile."""

    def __init__(self) -> None:
        self._work = 0

    def __call__(self, group: Group, rows: Rows) -> np.ndarray:
        if (work := rows.length * len(group.weights)) >= _SMALL_CALL:
            self._work += work
        if self._work < _LARGE_JOB or group.plan.precision != "float32":
            return numpy_forward(group, rows)
        from plainnet.engines.fused.predictor import fused_forward

        return fused_forward(thread_count(None))(group, rows)


def tables_of(X: Any, model: Ensemble, name: str) -> Iterable[Table]:
    """Whatever `predict` takes, as one table or as a scan's chunks. `name` is the model's, for messages."""
    scans = sys.modules.get("plainnet.datasets.scan")  # without it X is no scan, and no reader need be loaded
    if scans and isinstance(X, scans.TableScan):
        from plainnet.datasets.reader import conform_cells

        return X.read(partial(conform_cells, schema=model.schema))
    return [conform_table(X, model.schema, name)]


def checked(tables: Iterable[Table], model: Ensemble) -> Iterable[Table]:
    for number, table in enumerate(tables):
        if not number:
            warn_if_unlike_training(model, table)
        yield table


def predict_with(
    method: Callable[..., np.ndarray], X: Any, model: Ensemble, name: str, *arguments: Any
) -> np.ndarray:
    """One of `Ensemble`'s methods, on all the rows."""
    parts = [method(model, table, *arguments) for table in checked(tables_of(X, model, name), model)]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def decide_on(X: Any, model: Ensemble, name: str, forward: Forward, outputs: Outputs) -> pl.DataFrame:
    """What `decide` returns for all the rows, given `outputs` that have been checked."""
    tables = checked(tables_of(X, model, name), model)
    parts = (decision_columns(model, table, forward, outputs) for table in tables)
    return pl.concat(pl.DataFrame(as_series(columns, model.target)) for columns in parts)


def predict_sets(model: Ensemble, table: Table, coverage: float, forward: Forward) -> np.ndarray:
    """(rows, classes) booleans, as `predict_set` returns them."""
    require(coverage is not None, "coverage must lie between 0 and 1, as 0.9 does.")
    Outputs(coverage=coverage).check(model)
    return class_sets(model, model.predict(table, forward), coverage)


class Predictor:
    """A saved model that only predicts, and so starts quickly and stays small.

    It imports no scikit-learn. On tables and images, it compiles nothing unless a job is large. Its answers
    are those of `plainnet.load(path)`, to float32 rounding.

    Parameters
    ----------
    path : str or path
        A file written by an estimator's `save`, or by `plainnet fit --out`.
    download : bool, default=False
        Fetch the model's pretrained encoder from the Hugging Face Hub now, if it is not on this machine.
        Without this, neither opening the model nor using it makes any request.
    """

    def __init__(self, path: str | PathLike[str], *, download: bool = False) -> None:
        self._name, parameters, self._model = read_model(Path(path), download)
        self._class_weight = parameters.get("class_weight")
        self._forward: Forward = GrowingForward()

    @property
    def classes_(self) -> np.ndarray:
        """A classifier's classes, in the order of `predict_proba`'s columns."""
        if self._model.target.is_regression:
            raise AttributeError("A regressor has no classes_.")
        return self._model.target.classes

    def predict(self, X: Any) -> np.ndarray:
        """A value or a class for each row. X is whatever the estimator's `predict` takes."""
        return self._model.target.point_predictions(self._predicted(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes): the probability of each class in `classes_`."""
        require(not self._model.target.is_regression, f"A {self._name} predicts numbers, not probabilities.")
        return self._predicted(X)

    def decide(
        self,
        X: Any,
        precision: float | None = None,
        costs: Mapping[tuple[Any, Any], float] | None = None,
        reasons: int = 0,
    ) -> pl.DataFrame:
        """`prediction`, `confidence`, `unfamiliar` and `reason_1`…, as from the estimator's `decide`."""
        outputs = Outputs(decide=True, precision=precision, costs=costs, reasons=reasons)
        outputs.check(self._model, self._class_weight)
        return decide_on(X, self._model, self._name, self._forward, outputs)

    def predict_set(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """(rows, classes) booleans: sets of `classes_` that hold the true one for `coverage` of rows."""
        return predict_with(predict_sets, X, self._model, self._name, coverage, self._forward)

    def embed(self, X: Any) -> np.ndarray:
        """(rows, width) float32: a vector for each row, as from the estimator's `embed`."""
        return predict_with(embed, X, self._model, self._name)

    def _predicted(self, X: Any) -> np.ndarray:
        return predict_with(Ensemble.predict, X, self._model, self._name, self._forward)
