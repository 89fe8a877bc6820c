"""From a request's body to its predictions, or to the row and column that are at fault."""

import base64
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import msgspec

from plainnet.columns.inputs import conform_table
from plainnet.columns.table import Table
from plainnet.columns.unreadable import UnreadableTally
from plainnet.engines.fused.predictor import fused_forward
from plainnet.evaluation.mixing import neutral_rows
from plainnet.evaluation.novelty import warn_of_unknown_levels
from plainnet.io.images.files import MAX_FILE_PIXELS, Photo, count_pixels, decode_files
from plainnet.io.names import match_names
from plainnet.model.file import OpenedFile
from plainnet.model.target import Label
from plainnet.prediction.columns import ONLY_PREDICTIONS, Columns, prediction_columns
from plainnet.prediction.outputs import Outputs
from plainnet.serve.requests import RequestError, decoded, recording_warnings
from plainnet.support.errors import InputError, require

MAX_EXPLAINED_ROWS = 20  # each takes hundreds of predictions, during which its worker answers no one else

Row = dict[str, Any]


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


_BODY, _ROW = msgspec.json.Decoder(_Body), msgspec.json.Decoder(dict[str, Any])


class Service:
    route = "/predict"

    def __init__(self, file: OpenedFile, max_rows: int, max_bytes: int) -> None:
        self.name, self.model = file.estimator, file.ensemble()
        self._class_weight = file.parameters.get("class_weight")
        self.max_rows, self.max_bytes, self._forward = max_rows, max_bytes, fused_forward()
        schema = self.model.schema
        require(
            schema.kind != "sparse", "This model takes a sparse matrix, so it can be used only from Python."
        )
        self.names = [column.name for column in schema.used] or ["image"]
        # The kernels are loaded or compiled now, so that no request waits for them.
        prediction_columns(self.model, neutral_rows(self.model), self._forward)

    def answer(self, body: bytes, is_image: bool = False) -> dict[str, Any]:
        if is_image and self.model.schema.only_images:
            rows, outputs = [{self.names[0]: body}], ONLY_PREDICTIONS
        else:
            rows, outputs = self._parse(body)
        if not rows:
            return {"predictions": []}

        def predict(some: Sequence[Row]) -> Columns:
            return prediction_columns(self.model, self._table(some), self._forward, outputs)

        with recording_warnings() as notes:
            try:
                columns = predict(rows)
            except InputError as error:
                raise self._located(error, rows, predict) from None
        cells = zip(*(values.tolist() for values in columns.values()), strict=True)
        answer: dict[str, Any] = {"predictions": [dict(zip(columns, row, strict=True)) for row in cells]}
        return answer | {"warnings": notes} if notes else answer

    def check(self, outputs: Outputs) -> None:
        """Raise an `InputError` if this model cannot give them."""
        require(
            not (outputs.explain and self.model.schema.image_shape), "The server does not explain images."
        )
        outputs.check(self.model, self._class_weight)

    def _parse(self, text: bytes) -> tuple[list[Row], Outputs]:
        body = decoded(_BODY, text, '{"rows": [{…}]}')
        slow_option = "explain" if body.explain else "reasons" if body.reasons else None
        most = min(self.max_rows, MAX_EXPLAINED_ROWS) if slow_option else self.max_rows
        if len(body.rows) > most:
            limit = f"{most:,} with {slow_option}" if slow_option else f"{most:,}"
            raise RequestError(422, f"There are {len(body.rows):,} rows, and the limit is {limit}.")
        try:
            self.check(outputs := body.outputs())
        except InputError as error:
            raise RequestError(422, str(error)) from None
        return [self._row(number, raw) for number, raw in enumerate(body.rows)], outputs

    def _row(self, number: int, raw: msgspec.Raw) -> Row:
        """The model's own columns, under their own names."""
        try:
            given = _ROW.decode(raw)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise RequestError(422, f"A row must be an object of columns. {error}.", number) from None
        row = {}
        for name in self.names:
            try:
                cell = row[name] = given[name] if name in given else given[self._spelling(name, given)]
                require(
                    not isinstance(cell, list | dict), "A cell must be one number, string, boolean or null."
                )
            except InputError as error:
                raise RequestError(422, str(error), number, name) from None
        return row

    def _spelling(self, name: str, given: Row) -> str:
        spare = [key for key in given if key not in self.names]
        try:
            return match_names([name], spare[: 2 * len(self.names) + 20])[0]
        except InputError as error:
            raise InputError(f"{str(error).partition(' It has ')[0]} Send null for a gap.") from None

    def _table(self, rows: Sequence[Row]) -> Table:
        schema = self.model.schema
        # Every image's cell is replaced here, since further on a string would be taken for a path.
        photos = {
            name: [None if row[name] is None and schema.used else _photo(name, row[name]) for row in rows]
            for name in (schema.names("image") if schema.used else self.names)
        }
        if photos:
            sent = [photo for own in photos.values() for photo in own if photo]
            require(
                sum(map(count_pixels, sent)) <= MAX_FILE_PIXELS,
                f"The images have more than {MAX_FILE_PIXELS:,} pixels in all, which is the limit.",
            )
            if schema.image_shape:
                return Table(schema, len(rows), images=decode_files(sent, schema.image_shape, schema.tones))
            rows = [row | {name: own[at] for name, own in photos.items()} for at, row in enumerate(rows)]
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


def _photo(column: str, cell: Any) -> Photo:
    """A string is only ever decoded: it is never taken for a path or an address."""
    name = f"The image in {column!r}"
    try:
        sent = cell if isinstance(cell, bytes) else base64.b64decode("".join(cell.split()), validate=True)
    except (ValueError, AttributeError):
        raise InputError(f"{name} must be the bytes of its file, in base64.") from None
    return Photo(sent, name)
