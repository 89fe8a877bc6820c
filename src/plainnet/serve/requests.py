"""What every kind of request shares: its errors, its JSON, and the warnings that go back with its answer."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from plainnet.support.errors import PlainnetWarning


class RequestError(Exception):
    """Its message goes to the client, and never to a log."""

    def __init__(self, status: int, message: str, row: int | None = None, column: str | None = None) -> None:
        where = "" if row is None else f"Row {row}: " if column is None else f"Row {row}, column {column!r}: "
        super().__init__(where + message)
        self.status, self.row, self.column = status, row, column


def decoded(decoder: msgspec.json.Decoder[Any], body: bytes, example: str) -> Any:
    """The body as the decoder's type. `example` shows that type in a message."""
    try:
        return decoder.decode(body)
    except msgspec.ValidationError as error:
        raise RequestError(422, f"The body must be like {example}. {error}.") from None
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise RequestError(400, f"The body is not JSON: {error}.") from None


@contextmanager
def recording_warnings() -> Iterator[list[str]]:
    """Yields a list that gets each warning once, as the block ends. None is logged: they quote cells."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True, action="ignore") as caught:
        warnings.simplefilter("always", PlainnetWarning)
        yield messages
    messages += dict.fromkeys(str(warning.message) for warning in caught)
