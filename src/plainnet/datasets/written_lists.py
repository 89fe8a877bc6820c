"""Lists that were saved as text: by Python, pandas, NumPy, JSON, Postgres, Spark or R."""

import ast
import json
import re
from collections.abc import Collection
from contextlib import suppress

Item = str | int

# Also a pattern for Polars, which need then look no closer at a column in which no cell starts so.
LIST_START = r"^\s*(?:[\[{(]|(?:c|list|set|frozenset|character|integer)\()"

_EMPTY = {"set()", "frozenset()", "character(0)", "integer(0)"}
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}|frozenset\(\{(.*)\}\)|(?:c|list)?\((.*)\)", re.DOTALL)
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = re.compile(
    rf"""
    (?: np\.\w+\( (?P<wrapped> {_QUOTED} | [-0-9.]+ ) \)        # as NumPy 2 writes a scalar
      | (?P<quoted> {_QUOTED} )
      | (?P<number> -?[0-9]+ \.? ) (?= \s [-0-9.\s]* \Z )       # an array's numbers have no commas
      | (?P<bare> [^,'"\[\]{{}}()\s] [^,"\[\]{{}}()]* ) (?= , | \Z )
    ) \s* ,? \s*
    """,
    re.VERBOSE | re.DOTALL,
)
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,17})(?:\.0*|L)?")
_NO_ITEM = {"NULL", "null", "None", "nan"}
_QUOTED_START = re.compile(r"""(?:c?\(|[\[{])\s*(?:np\.str_\()?['"]""")


def read_list(cell: str) -> list[Item] | None:
    """The items of a trimmed cell such as ['a', 'b'], {a,b} or c(3, 7). None if it is no list."""
    if cell in _EMPTY:
        return []
    if not (brackets := _BRACKETED.fullmatch(cell)):
        return None
    inside = next(text for text in brackets.groups() if text is not None).strip()
    items: list[Item] = []
    position = 0
    while position < len(inside):
        if not (match := _ITEM.match(inside, position)):
            return None
        text, position = next(filter(None, match.groups())).strip(), match.end()
        if text[0] in "'\"":
            items.append(_unquoted(text))
        elif text not in _NO_ITEM:
            items.append(bare_item(text))
    return items


def bare_item(text: str) -> Item:
    """Text without quotes is a whole number, if it is written as one."""
    return int(number[1]) if (number := _WHOLE_NUMBER.fullmatch(text)) else text


def _unquoted(text: str) -> str:
    if "\\" in text:
        for read_escapes in (json.loads, ast.literal_eval):  # they differ, as in \/ and \x41
            with suppress(ValueError, SyntaxError):
                return str(read_escapes(text))
    return text[1:-1]


def starts_as_quoted_list(cell: str) -> bool:
    """Whether a cell opens a bracket and then a quote, as hardly anything but a list does."""
    return _QUOTED_START.match(cell) is not None


def are_lists(cells: Collection[str]) -> bool:
    """Whether a column's distinct, trimmed cells are lists, and not classes such as (0, 5] or [deleted]."""
    lists = {cell: items for cell in cells if (items := read_list(cell)) is not None}
    if any(cell.startswith("c(") and len(items) > 1 for cell, items in lists.items()):
        return True  # R writes a list of one item without its brackets
    more_than_words = any(len(items) != 1 or starts_as_quoted_list(cell) for cell, items in lists.items())
    return more_than_words and 2 * len(lists) > len(cells)


def is_damaged_list(cell: str) -> bool:
    """Whether a trimmed cell starts as a list does, and is none."""
    return cell.startswith(("[", "{", "(", "c(")) and read_list(cell) is None
