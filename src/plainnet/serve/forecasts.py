"""`POST /forecast`: from a request's history to its forecasts."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np
import polars as pl

from plainnet.columns.unreadable import UnreadableTally
from plainnet.forecasting.descriptions import describe_layout
from plainnet.forecasting.file import read_forecaster
from plainnet.forecasting.history import History, made_up_history
from plainnet.forecasting.questions import has_future, next_steps, questions_for
from plainnet.forecasting.records import as_cells
from plainnet.model.file import OpenedFile
from plainnet.serve.openapi import api_document, json_content
from plainnet.serve.requests import Answer, BodyReader, RequestError, Row, check_length, require_finite
from plainnet.support.errors import InputError, collecting_warnings, require

_MOST_QUANTILES = 99


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    history: list[msgspec.Raw]
    future: list[msgspec.Raw] | None = None
    interval: float | None = None
    quantiles: list[float] = []


_BODY = msgspec.json.Decoder(_Body)


@contextmanager
def _refusing_unreadable_cells(part: str) -> Iterator[None]:
    """In a file these would be gaps, but here the sender can mend them."""
    with (tally := UnreadableTally()).counting():
        yield
    for cells in tally.found:
        raise RequestError(422, f"In the {part}: {cells.refusal()}", cells.first_row, cells.column)


class ForecastService:
    route = "/forecast"

    def __init__(self, file: OpenedFile, max_rows: int, max_bytes: int) -> None:
        self.name, self.model = file.estimator, read_forecaster(file)
        self.max_rows, self.max_bytes = max(max_rows, self.model.layout.horizon), max_bytes
        layout = self.model.layout
        names = [column.name for column in (layout.time, layout.target, *layout.inputs)]
        self._reader = BodyReader(names, self.max_rows)
        # The kernels are loaded or compiled now, so that no request waits for them.
        history = made_up_history(layout)
        self.model.forecast(history, next_steps(history))

    def is_quick(self, body: bytes) -> bool:
        return False

    def answer(self, body: bytes, is_image: bool = False) -> Answer:
        request = self._reader.decode(_BODY, body, '{"history": [{…}]}')
        try:
            with collecting_warnings() as notes, np.errstate(over="ignore", invalid="ignore"):
                forecasts = self._forecast(request)
        except InputError as error:
            raise RequestError(422, str(error)) from None
        time = self.model.layout.time.name
        if forecasts[time].dtype.is_temporal():
            forecasts = forecasts.with_columns(forecasts[time].dt.to_string("iso:strict"))
        return Answer.of(forecasts.iter_rows(named=True), notes)

    def _rows(self, unparsed: list[msgspec.Raw]) -> list[Row]:
        """With the model's own columns. The first also keeps its other keys, for a message to suggest."""
        rows: list[Row] = []
        for number, raw in enumerate(unparsed):
            cells, other_keys = self._reader.row(number, raw)
            for name, cell in cells.items():
                check_length(number, name, cell)
            rows.append(
                cells if number else dict.fromkeys(filter(self._reader.is_foreign, other_keys)) | cells
            )
        return rows

    def history(self, unparsed: list[msgspec.Raw]) -> History:
        with _refusing_unreadable_cells("history"):
            history = self.model.read_history(as_cells(self._rows(unparsed), "history"))
        steps = len(history.own_ends) * history.layout.horizon
        require(
            steps <= self.max_rows,
            f"The history's {len(history.own_ends):,} series have {steps:,} steps to forecast, and the limit "
            f"is {self.max_rows:,}. Send fewer series at a time.",
        )
        return history

    def _forecast(self, request: _Body) -> pl.DataFrame:
        require(len(request.quantiles) <= _MOST_QUANTILES, f"The limit is {_MOST_QUANTILES} quantiles.")
        history = self.history(request.history)
        require(
            request.future is not None or has_future(history),
            'Some columns are known in advance, so the body needs "future": a row with them for each step.',
        )
        with _refusing_unreadable_cells("future"):
            future = None if request.future is None else self._rows(request.future)
            questions = questions_for(history, future)
        forecasts = self.model.forecast(history, questions, request.interval, request.quantiles)
        for name in forecasts.columns[questions.frame.width :]:
            require_finite(name, forecasts[name].to_numpy())
        return forecasts

    def describe(self) -> dict[str, Any]:
        """What `/model` answers."""
        limits = {"rows": self.max_rows, "bytes": self.max_bytes}
        return {"model": self.name, **describe_layout(self.model.layout), "limits": limits}

    def describe_api(self, guarded: bool) -> dict[str, Any]:
        """What `/openapi.json` answers."""
        roles = {column["name"]: column["role"] for column in self.describe()["columns"]}
        keys = [name for name, role in roles.items() if role in ("series", "time")]
        share = {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}

        def row(names: list[str]) -> dict[str, Any]:
            cell = {"type": ["string", "number", "boolean", "null"]}
            return {"type": "object", "required": names, "additionalProperties": cell}

        properties = {
            "history": {"type": "array", "minItems": 1, "items": row(list(roles))},
            "future": {
                "type": ["array", "null"],
                "description": "The rows to forecast, with the columns that are known in advance.",
                "items": row([*keys, *(name for name, role in roles.items() if role == "known")]),
            },
            "interval": share | {"type": ["number", "null"], "description": "Adds lower and upper."},
            "quantiles": {"type": "array", "items": share, "maxItems": _MOST_QUANTILES},
        }
        request = json_content(
            f"At most {self.max_bytes:,} bytes, and {self.max_rows:,} steps to forecast in all.",
            {
                "type": "object",
                "required": ["history"],
                "properties": properties,
                "additionalProperties": False,
            },
        )
        schemas = {"Prediction": row([*keys, "prediction", "median"])}
        return api_document(self.name, self.route, "Forecast", request, schemas, guarded)
