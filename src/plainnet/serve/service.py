"""From a request's body to its predictions, or to the row and column that are at fault."""

import base64
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
import numpy as np

from plainnet.columns.inputs import conform_table
from plainnet.columns.table import Table
from plainnet.columns.unreadable import UnreadableTally
from plainnet.engines.fused.predictor import fused_forward
from plainnet.evaluation.mixing import neutral_rows
from plainnet.evaluation.novelty import warn_of_unknown_levels
from plainnet.io.images.files import Photo, count_pixels, decode_files
from plainnet.io.limits import MAX_CELL_BYTES
from plainnet.model.file import OpenedFile
from plainnet.model.target import Label
from plainnet.prediction.columns import ONLY_PREDICTIONS, Columns, plain_columns, prediction_columns
from plainnet.prediction.one_row import predict_one_row
from plainnet.prediction.outputs import Outputs
from plainnet.serve.limits import Limits
from plainnet.serve.requests import (
    Answer,
    BodyReader,
    RequestError,
    Row,
    check_length,
    column_error,
    require_finite,
)
from plainnet.support.errors import InputError, collecting_warnings, require

_QUICK_BYTES = 8_192


class _Cost(msgspec.Struct, forbid_unknown_fields=True):
    true: Label
    predicted: Label
    cost: float


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    rows: list[msgspec.Raw]  # unparsed, until they have been counted
    interval: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    explain: bool = False
    decide: bool = False
    precision: float | None = None
    costs: list[_Cost] | None = None
    reasons: int = 0
    coverage: float | None = None
    top: int | None = None
    embed: bool = False

    def outputs(self) -> Outputs:
        options = msgspec.structs.asdict(self)
        del options["rows"]
        if self.costs is not None:
            options["costs"] = {(entry.true, entry.predicted): entry.cost for entry in self.costs}
            require(len(options["costs"]) == len(self.costs), "costs has a pair of classes twice.")
        return Outputs(**options)


_BODY = msgspec.json.Decoder(_Body)


@dataclass(frozen=True, eq=False)
class _SentPhoto(Photo):
    """It is decoded once, though an explanation or a search for a bad row encodes its row many times."""

    _decoded: dict[tuple[Any, ...], np.ndarray] = field(default_factory=dict)

    def pixels(self, *form: Any) -> np.ndarray:
        if form not in self._decoded:
            self._decoded[form] = super().pixels(*form)
        return self._decoded[form]


class Service:
    route = "/predict"

    def __init__(self, file: OpenedFile, max_rows: int, max_bytes: int) -> None:
        self.name, self.model = file.estimator, file.ensemble()
        self._class_weight, self._forward = file.parameters.get("class_weight"), fused_forward()
        schema = self.model.schema
        require(
            schema.kind != "sparse", "This model takes a sparse matrix, so it can be used only from Python."
        )
        self.names = [column.name for column in schema.used] or ["image"]
        self._image_names = set(schema.names("image") if schema.used else self.names)
        self.limits, self._reader = Limits(self.model, max_rows, max_bytes), BodyReader(self.names, max_rows)
        self.max_rows, self.max_bytes = self.limits.stated["rows"], max_bytes
        self._warm_up()

    def _warm_up(self) -> None:
        """Kernels and modules are loaded or compiled now, so that no request waits for them."""
        prediction_columns(self.model, rows := neutral_rows(self.model), self._forward)
        predict_one_row(self.model, dict.fromkeys(self.names))
        for outputs in (Outputs(interval=0.9), Outputs(decide=True)):
            with suppress(InputError), collecting_warnings():
                self.check(outputs)
                prediction_columns(self.model, rows, self._forward, outputs)

    def is_quick(self, body: bytes) -> bool:
        if len(body) > _QUICK_BYTES or not self.limits.quick_rows:
            return False
        request = self._decode(body)
        asks_much = request.explain or request.reasons or request.costs
        return len(request.rows) <= self.limits.quick_rows and not asks_much

    def answer(self, body: bytes, is_image: bool = False) -> Answer:
        if is_image and self.model.schema.only_images:
            rows, outputs = [{self.names[0]: _photo(0, self.names[0], body)}], ONLY_PREDICTIONS
        else:
            rows, outputs = self._parse(body)
        if not rows:
            return Answer.of([])
        self.limits.check_cells(rows, outputs)

        def predict(some: Sequence[Row]) -> Columns:
            with np.errstate(over="ignore", invalid="ignore"):
                columns = self._columns(some, outputs)
            for name, values in columns.items():
                is_left_empty = name == "unfamiliar" and not self.model.prototypes
                if not (is_left_empty or name.startswith("probability_")):  # which cannot overflow
                    require_finite(name, values)
            return columns

        with collecting_warnings() as notes:
            try:
                columns = predict(rows)
            except InputError as error:
                raise self._located(error, rows, predict) from None
        cells = zip(*(values.tolist() for values in columns.values()), strict=True)
        return Answer.of((dict(zip(columns, row, strict=True)) for row in cells), notes)

    def _columns(self, rows: Sequence[Row], outputs: Outputs) -> Columns:
        is_plain = outputs is ONLY_PREDICTIONS and not self.model.quantiles
        if is_plain and (predicted := predict_one_row(self.model, rows)) is not None:
            return plain_columns(self.model.target, predicted)
        return prediction_columns(self.model, self._table(rows), self._forward, outputs)

    def check(self, outputs: Outputs) -> None:
        """Raise an `InputError` if this model cannot give them."""
        require(
            not (outputs.explain and self.model.schema.image_shape), "The server does not explain images."
        )
        outputs.check(self.model, self._class_weight)

    def _decode(self, text: bytes) -> _Body:
        return self._reader.decode(_BODY, text, '{"rows": [{…}]}')

    def _parse(self, text: bytes) -> tuple[list[Row], Outputs]:
        body = self._decode(text)
        has_no_options = body == _Body(body.rows)
        outputs = ONLY_PREDICTIONS if has_no_options else self._checked_outputs(body)
        self.limits.check_count(len(body.rows), outputs)
        return [self._row(number, raw) for number, raw in enumerate(body.rows)], outputs

    def _checked_outputs(self, body: _Body) -> Outputs:
        self.limits.check_costs(len(body.costs or ()))
        try:
            self.check(outputs := body.outputs())
        except InputError as error:
            raise RequestError(422, str(error)) from None
        return outputs

    def _row(self, number: int, raw: msgspec.Raw) -> Row:
        """The model's own columns, under their own names."""
        row, other_keys = self._reader.row(number, raw)
        if len(row) == len(self.names) and len(raw) <= MAX_CELL_BYTES and not self._image_names:
            return row  # no column is missing, and no cell can be too long
        for name in self.names:
            if name not in row:
                raise column_error(number, name, other_keys)
            if name not in self._image_names:
                check_length(number, name, row[name])
            elif row[name] is not None or not self.model.schema.used:
                row[name] = _photo(number, name, row[name])  # further on, a string would be taken for a path
        return row

    def _table(self, rows: Sequence[Row]) -> Table:
        schema = self.model.schema
        if schema.image_shape:
            photos = [row[self.names[0]] for row in rows]
            return Table(schema, len(rows), images=decode_files(photos, schema.image_shape, schema.tones))
        with (tally := UnreadableTally()).counting():
            table = conform_table(list(rows), schema)
        for cells in sorted(tally.found, key=lambda cells: cells.first_row):
            # In a file these would be gaps, but here the sender can mend them.
            raise RequestError(422, cells.refusal(), cells.first_row, cells.column)
        warn_of_unknown_levels(self.model, table)
        return table

    def _located(
        self, error: InputError, rows: list[Row], predict: Callable[[Sequence[Row]], Columns]
    ) -> RequestError:
        """Halve the rows until one is left. If no half fails, the fault is in how they go together."""
        first = 0
        while len(rows) > 1:
            for start, half in ((0, rows[: len(rows) // 2]), (len(rows) // 2, rows[len(rows) // 2 :])):
                try:
                    predict(half)
                except InputError as narrower:
                    error, rows, first = narrower, half, first + start
                    break
            else:
                return RequestError(422, str(error))
        message, (row,) = str(error), rows
        named = [name for name in self.names if repr(name) in message]
        sizes = {name: abs(cell) for name, cell in row.items() if isinstance(cell, int | float)}
        column = min(named, key=lambda name: message.index(repr(name)), default=None)
        return RequestError(
            422, message, first, column or max(sizes, key=sizes.__getitem__, default=self.names[0])
        )


def _photo(number: int, column: str, cell: Any) -> Photo:
    """A string is only ever decoded: it is never taken for a path or an address."""
    name = f"The image in {column!r}"
    try:
        if not isinstance(cell, bytes):
            cell = base64.b64decode(cell.encode().translate(None, b" \t\n\r\v\f"), validate=True)
    except (ValueError, AttributeError):
        raise RequestError(422, f"{name} must be the bytes of its file, in base64.", number, column) from None
    try:
        count_pixels(photo := _SentPhoto(cell, name))  # which reads its header
    except InputError as error:
        raise RequestError(422, str(error), number, column) from None
    return photo
