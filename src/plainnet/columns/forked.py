"""Predicting in a forked process, such as a web server's worker, where Polars would hang.

Polars' threads do not survive a fork. Cells are therefore read one by one in Python and, if some need more
than that, in a fresh process.
"""

import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Mapping
from typing import Any

from plainnet.columns.arrays import as_array, holds_strings
from plainnet.columns.conforming import conform_few
from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.support.errors import InputError, warn

_FIRST_PROCESS = os.getpid()


def is_forked() -> bool:
    return os.getpid() != _FIRST_PROCESS


def conform_without_polars(X: Any, schema: Schema, model_name: str) -> Table:
    names = [column.name for column in schema.columns]
    rows: Any = None
    if hasattr(X, "to_pylist") and hasattr(X, "columns"):
        X = X.to_pydict()
    elif hasattr(X, "columns"):
        numbered = all(isinstance(label, int) for label in X.columns)
        X = X.to_numpy() if numbered else {str(label): X[label].to_list() for label in X.columns}
    if isinstance(X, Mapping):
        if all(isinstance(cells, list) for cells in X.values()) and len(set(map(len, X.values()))) == 1:
            rows = [dict(zip(X, row, strict=True)) for row in zip(*X.values(), strict=True)]
    elif isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        rows = X
    else:
        X = X.toarray() if hasattr(X, "toarray") else as_array(X)
        if holds_strings(X) and len(schema.used) == 1:
            rows = [{schema.used[0].name: cell} for cell in X.tolist()]
        elif X.shape[1:] == (len(names),) and X.dtype.kind not in "Mm":
            rows = [dict(zip(names, row, strict=True)) for row in X.tolist()]
    table = None if rows is None else conform_few(rows, schema)
    return _in_fresh_process(X, schema, model_name) if table is None else table


def _in_fresh_process(X: Any, schema: Schema, model_name: str) -> Table:
    # Not multiprocessing, whose pool workers may have no children of their own.
    command = [sys.executable, "-c", f"from {__name__} import _answer; _answer()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    request = pickle.dumps((X, schema, model_name))
    reply = subprocess.run(command, input=request, stdout=subprocess.PIPE, env=environment, check=True)
    result, messages = pickle.loads(reply.stdout)
    for message in messages:
        warn(message)
    if isinstance(result, InputError):
        raise result
    return result


def _answer() -> None:
    from plainnet.columns.inputs import conform_table

    result: Table | InputError
    with warnings.catch_warnings(record=True) as caught:
        try:
            table = conform_table(*pickle.load(sys.stdin.buffer))
            categories, texts = ([list(cells) for cells in kind] for kind in (table.categories, table.texts))
            result = Table(table.length, table.numbers, table.dates, categories, texts)
        except InputError as error:
            result = error
    pickle.dump((result, [str(warning.message) for warning in caught]), sys.stdout.buffer)
