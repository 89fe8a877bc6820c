"""How messages are worded: numbers, lists of values, and options as their reader wrote them."""

import json
import math
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_command_line = False  # for the whole process, since messages are also made on worker threads


@contextmanager
def called_from(command_line: bool) -> Iterator[None]:
    global _command_line
    before, _command_line = _command_line, command_line
    try:
        yield
    finally:
        _command_line = before


def on_command_line() -> bool:
    return _command_line


def either(parameter: str, flag: str) -> str:
    """The wording for a Python caller, or that for the command line."""
    return flag if _command_line else parameter


def option(name: str, value: object = None, of: str = "") -> str:
    """`header_row=3` in Python, and `--header-row 3` on the command line.

    `of` names the function that takes the parameter, where the caller may have called another.
    """
    if _command_line:
        flag = "--" + name.replace("_", "-")
        return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"
    written = f'"{value}"' if isinstance(value, str) else value
    return f"{of}'s " * bool(of) + (name if value is None else f"{name}={written}")


def typed_as(column: str, kind: str) -> str:
    """The option that makes a column a "number", a "category" or a "text", ready to be pasted."""
    # No flag types a column as dates.
    flag = {"number": "--numeric", "category": "--categorical", "date": "--categorical"}.get(kind, "--text")
    written = json.dumps({column: kind}, ensure_ascii=False)
    return either(f"column_types={written}", f"{flag} {shlex.quote(column)}")


def number(value: float | None, digits: int = 4) -> str:
    if value is None or math.isnan(value):
        return "–"
    return f"{value:,.0f}" if 10**digits / 10 <= abs(value) < 1e15 else f"{value:.{digits}g}"


def listed(values: Sequence[object], most: int = 5) -> str:
    """Users' values for a message: quoted, clipped, and only the first few."""
    shown = ", ".join(
        repr(v[:57] + "..." if isinstance(v, str) and len(v) > 60 else v) for v in values[:most]
    )
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
