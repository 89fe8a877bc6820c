"""One row as a dict, as a service asks for it: from its cells to the answer in a few compiled calls.

For one row, nearly all of the usual way's time goes on making arrays, tables and records. Here they are made
once for a model, and each call fills them again. The answer is the very same. Anything that would
need a warning, an error or a looser match of names is left to the usual way.
"""

import math
from collections.abc import Callable
from functools import partial
from operator import getitem
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from plainnet.columns.cell_readers import level_in
from plainnet.columns.conforming import conform_dicts
from plainnet.columns.schema import Column
from plainnet.columns.table import Table
from plainnet.encoders.base import Encoder
from plainnet.encoders.categories import CategoryEncoder, Levels
from plainnet.encoders.codes import CodeEncoder
from plainnet.encoders.combinations import CombinationEncoder
from plainnet.encoders.dates import DateEncoder
from plainnet.encoders.plan import Plan
from plainnet.encoders.rows import Rows
from plainnet.encoders.statistics import StatisticsEncoder
from plainnet.engines.fused.predictor import compiled
from plainnet.engines.fused.row_numbers import COMPILED_KINDS, bound_encoders
from plainnet.model.ensemble import Ensemble
from plainnet.support.errors import InputError

# These read only numbers, dates and codes, so they run as they are on the arrays that are kept.
_NUMPY_KINDS = (DateEncoder.kind, CodeEncoder.kind, StatisticsEncoder.kind, CombinationEncoder.kind)
_KINDS = {CategoryEncoder.kind, *COMPILED_KINDS, *_NUMPY_KINDS}
_PLAIN_NUMBERS = frozenset({float, int, type(None)})  # NumPy reads these as `number_in` does

# For each model, the paths that no thread is using. A list's pop and append are atomic, so it needs no lock.
_IDLE_PATHS: WeakKeyDictionary[Ensemble, list["_RowPath"] | None] = WeakKeyDictionary()


def predict_one_row(model: Ensemble, X: Any) -> np.ndarray | None:
    """What `Ensemble.predict` gives for one dict, alone or in a list. None if X must go the usual way."""
    row = X[0] if type(X) is list and len(X) == 1 else X
    if type(row) is not dict:
        return None
    try:
        paths = _IDLE_PATHS[model]
    except KeyError:
        paths = _IDLE_PATHS[model] = [] if all(map(_has_a_path, model.plans)) else None
    if paths is None:
        return None
    try:
        path = paths.pop()
    except IndexError:
        path = _RowPath(model)
    predicted = model.without_quantiles(model.mean_of(path.outputs)) if path.run(row) else None
    paths.append(path)
    return predicted


def _has_a_path(plan: Plan) -> bool:
    schema, kinds = plan.schema, {encoder.kind for encoder in plan.encoders}
    has_only_plain_columns = schema.kind == "frame" and not (schema.names("text") or schema.names("image"))
    return has_only_plain_columns and plan.precision == "float32" and kinds <= _KINDS


class _Codes(dict[Any, int]):
    """A category's code for any cell, or `KeyError` for an unknown level. It keeps the usual cells."""

    def __init__(self, column: Column, levels: Levels) -> None:
        self._column, self._levels, self._usual = column, levels, frozenset(levels.readable)

    def __missing__(self, cell: Any) -> int:
        level = level_in(cell, self._column)
        code = self._levels.code(level)
        if level is not None and not code:
            raise KeyError(cell)
        if cell is None or (type(cell) is str and cell in self._usual):  # a key of 1 would also find True
            self[cell] = code
        return code


class _RowPath:
    """The arrays that one row passes through, and the calls that fill them, for one thread at a time."""

    def __init__(self, model: Ensemble) -> None:
        self._schema = schema = model.schema
        self._number_names, self._category_names = schema.names("number"), schema.names("category")
        self._names = self._number_names + schema.names("date")
        self._cells = np.zeros(len(self._names))  # the numbers, and then the dates in seconds
        numbers, dates = np.split(self._cells[:, None], [len(self._number_names)])
        self._table = Table(schema, 1, numbers, dates)
        self._lookups: list[tuple[np.ndarray, list[_Codes]]] = []  # for each plan
        self._steps: list[Callable[[], object]] = []
        rows = {plan: self._add_plan(plan) for plan in model.plans}

        self.outputs = np.zeros((len(model.members), 1, model.target.objective.outputs), np.float32)
        ends = np.cumsum([len(group.weights) for group in model.groups])
        for group, outputs in zip(model.groups, np.split(self.outputs, ends[:-1]), strict=True):
            self._steps.append(compiled(group).bound(rows[group.plan], outputs))

    def _add_plan(self, plan: Plan) -> Rows:
        """Add the steps that encode a row by this plan. Returns the rows that they write to."""
        numbers, inputs = np.zeros((1, plan.inputs.numbers), np.float32), plan.inputs
        codes = np.array([inputs.levels], np.int32) - 1  # the highest, so that `bound` checks those
        rows = Rows(1, numbers if numbers.size else None, codes if codes.size else None)
        if numbers.size:
            self._steps.append(bound_encoders(plan, self._names, self._cells, numbers[0]))
        columns = [column for column in self._schema.used if column.type == "category"]
        for encoder, positions in plan.positions("codes") + plan.positions("numbers"):
            if isinstance(encoder, CategoryEncoder):
                own = codes[0, positions[0] : positions[-1] + 1]
                self._lookups.append((own, list(map(_Codes, columns, encoder.levels))))
            elif encoder.kind in _NUMPY_KINDS:
                source = rows if encoder.derived else self._table
                self._steps.append(partial(_write, encoder, source, rows.parts[encoder.part], positions))
        return rows

    def run(self, row: dict[Any, Any]) -> bool:
        """Fill `outputs` with each member's last layer, unless the row must go the usual way."""
        try:
            self._read_cells(row)
            levels = list(map(row.__getitem__, self._category_names))
            for codes, sources in self._lookups:
                codes[:] = list(map(getitem, sources, levels))
        except (KeyError, TypeError, OverflowError, InputError):
            return False
        for step in self._steps:
            step()
        return True

    def _read_cells(self, row: dict[Any, Any]) -> None:
        cells = list(map(row.__getitem__, self._names))
        are_plain = len(cells) == len(self._number_names) and _PLAIN_NUMBERS.issuperset(map(type, cells))
        if are_plain and math.inf not in cells and -math.inf not in cells:
            self._cells[:] = cells
        elif (table := conform_dicts([row], self._schema)) is not None:
            self._cells[:] = np.append(table.numbers, table.dates)
        else:
            raise InputError


def _write(encoder: Encoder, source: Table | Rows, part: np.ndarray, positions: np.ndarray) -> None:
    part[:, positions] = encoder.encode(source)
