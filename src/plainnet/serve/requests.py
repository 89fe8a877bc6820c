"""What every kind of request shares: its errors, and its JSON in and out.

No other thread runs while JSON is parsed or written, so both are done a row at a time.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from plainnet.io.limits import MAX_CELL_BYTES, check_text_length
from plainnet.io.names import match_names, plain
from plainnet.support.errors import InputError, require

MAX_ENTRIES = 250_000  # in a body's lists, together
MAX_ROW_ENTRIES = 50_000  # or twice the model's columns, if that is more

_NOT_PUNCTUATION = bytes(set(range(256)) - set(b'"[]{},'))
_DEPTH_CHANGES = np.zeros(256, np.int8)  # by byte
_DEPTH_CHANGES[list(b"[{")], _DEPTH_CHANGES[list(b"]}")] = 1, -1
_LONGEST_ERROR = 2_000  # characters, since a parser's message may quote any amount of the body
_CONTAINERS = frozenset({list, dict})
_SPARE_KEYS, _SPARE_CHARACTERS = 20, 100

Row = dict[str, Any]
_ROW = msgspec.json.Decoder(Row)


class RequestError(Exception):
    """Its message goes to the client, and never to a log."""

    def __init__(self, status: int, message: str, row: int | None = None, column: str | None = None) -> None:
        where = "" if row is None else f"Row {row}: " if column is None else f"Row {row}, column {column!r}: "
        super().__init__(where + message[:_LONGEST_ERROR])
        self.status, self.row, self.column = status, row, column
        self.reason = message[:_LONGEST_ERROR]  # without its place


@dataclass(frozen=True)
class Answer:
    rows: int
    json: bytes | bytearray

    @classmethod
    def of(cls, predictions: Iterable[Row], warnings: Sequence[str] = ()) -> "Answer":
        json, rows = bytearray(b'{"predictions":['), 0
        for rows, row in enumerate(predictions, 1):
            if rows > 1:
                json += b","
            json += msgspec.json.encode(row)
        json += b"]"
        if warnings:
            json += b',"warnings":' + msgspec.json.encode(list(dict.fromkeys(warnings)))
        json += b"}"
        return cls(rows, json)


class BodyReader:
    """Reads the bodies for a model with these columns."""

    def __init__(self, names: Sequence[str], max_rows: int) -> None:
        self.names, self._exact = names, frozenset(names)
        self._by_plain_name = {plain(name): name for name in names}
        self._longest_key = 2 * max(map(len, names)) + _SPARE_CHARACTERS
        self._most_entries = max(MAX_ENTRIES, 2 * max_rows)
        self._most_row_entries = max(MAX_ROW_ENTRIES, 2 * len(names))

    def decode(self, decoder: msgspec.json.Decoder[Any], body: bytes, example: str) -> Any:
        """The body as the decoder's type, which leaves its rows unparsed. `example` shows it in a message."""
        if len(body) > self._most_row_entries:
            self._check_entries(body)
        try:
            return decoder.decode(body)
        except msgspec.ValidationError as error:
            raise RequestError(422, f"The body must be like {example}. {error}.") from None
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise RequestError(400, f"The body is not JSON: {error}.") from None

    def _check_entries(self, body: bytes) -> None:
        """Parsed, an entry of two bytes takes a hundred. So entries are counted first, by their commas."""
        unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
        marks = np.frombuffer(unescaped.translate(None, _NOT_PUNCTUATION), np.uint8)
        marks = marks[~np.logical_xor.accumulate(marks == ord('"'))]  # those outside strings
        is_entry = (marks == ord(",")) | (_DEPTH_CHANGES[marks] > 0)  # each one follows a comma or a bracket
        # The body is at depth 1, its lists at 2, and their rows from 3 on.
        depths = np.cumsum(_DEPTH_CHANGES[marks], dtype=np.int32)[is_entry]
        if np.count_nonzero(depths <= 2) > self._most_entries:
            raise RequestError(422, f"The body has more than {self._most_entries:,} rows and other entries.")
        row_starts = np.flatnonzero(depths <= 2)
        if (np.diff(row_starts, append=len(depths)) - 1 > self._most_row_entries).any():
            raise RequestError(422, f"A row has more than {self._most_row_entries:,} entries.")

    def row(self, number: int, raw: msgspec.Raw) -> tuple[Row, list[str]]:
        """The cells that a row has of the model's columns, under the model's names; and its other keys.

        Of those, only a few are given, which may be misspelt names.
        """
        try:
            given = _ROW.decode(raw)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise RequestError(422, f"A row must be an object of columns. {error}.", number) from None
        has_just_the_columns = given.keys() == self._exact
        cells = given if has_just_the_columns else {name: given[name] for name in self.names if name in given}
        others: list[str] = []
        if len(cells) < len(self.names):
            others = [key for key in given if key not in self._exact and len(key) <= self._longest_key]
            del others[2 * len(self.names) + _SPARE_KEYS :]
            cells |= self._loosely_named(number, given, others)
        if not _CONTAINERS.isdisjoint(map(type, cells.values())):
            name = next(name for name in self.names if type(cells.get(name)) in _CONTAINERS)
            raise RequestError(422, "A cell must be one number, string, boolean or null.", number, name)
        return cells, others

    def is_foreign(self, key: str) -> bool:
        """Whether a row's key is no spelling of any of the model's columns."""
        return plain(key) not in self._by_plain_name

    def _loosely_named(self, number: int, given: Row, keys: list[str]) -> Row:
        """The cells whose keys differ from a missing column's name only in case and spaces."""
        key_of: dict[str, str] = {}
        for key in keys:
            name = self._by_plain_name.get(plain(key))
            if name is not None and name not in given and key_of.setdefault(name, key) != key:
                raise column_error(number, name, [key_of[name], key])
        return {name: given[key] for name, key in key_of.items()}


def column_error(number: int, name: str, keys: list[str]) -> RequestError:
    """Why none of these keys of a row, or more than one, is that column."""
    try:
        match_names([name], keys)
        message = "Use the column's exact name."
    except InputError as error:
        message = str(error).partition(" It has ")[0]
    return RequestError(422, f"{message} Send null for a gap.", number, name)


def check_length(number: int, name: str, cell: Any) -> None:
    """Refuse a cell that is longer than a file's may be."""
    if type(cell) is str and 4 * len(cell) > MAX_CELL_BYTES:  # a character has up to four bytes
        try:
            check_text_length(name, cell)
        except InputError as error:
            raise RequestError(422, str(error), number, name) from None


def require_finite(name: str, values: np.ndarray) -> None:
    """JSON has no infinity or NaN, and its null would pass for a gap."""
    require(
        values.dtype.kind != "f" or np.isfinite(values).all(),
        f"The {name} overflows, since some values are too large for this model to take.",
    )
