"""The separator of a delimited file: as the user or the file names it, or as its first lines suggest."""

import re

import numpy as np

from plainnet.io.aligned import SPACINGS
from plainnet.io.grid import TOP_ROWS
from plainnet.support.errors import InputError, require
from plainnet.support.wording import option

NO_SEPARATOR = "\x1f"  # for a file of one column

_SEPARATORS = ",;\t|"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}
_COMMA_NUMBER = re.compile(r"\s*(-?[0-9.]+(,[0-9]+)?)?\s*")


def named_separator(name: str) -> str:
    separator = _SEPARATOR_NAMES.get(name.lower(), name)
    require(
        len(separator.encode()) == 1 and separator not in '"\r\n',
        f"{option('separator')} must be one plain character, or the word tab.",
    )
    return separator


def how_separated(separator: str) -> str:
    words = {NO_SEPARATOR: "in one column"} | dict.fromkeys(SPACINGS, "aligned with spaces")
    return words.get(separator, f"separated by {separator!r}")


def likeliest_separator(lines: list[str], tabs: bool) -> str:
    """`tabs` says that the file's name promises them."""
    sample = "\n".join(
        lines[: max(3, int(np.searchsorted(np.cumsum([len(line) for line in lines]), 16_000)))]
    )
    present = [separator for separator in _SEPARATORS if separator in sample]
    if tabs and "\t" in present:
        return "\t"
    plain_start = not any(separator in lines[0] for separator in present)
    if plain_start and all(map(_COMMA_NUMBER.fullmatch, lines[1:])):
        return NO_SEPARATOR
    if len(present) < 2:
        return present[0] if present else NO_SEPARATOR
    # Commas further down may be prose or decimal marks, if the names have only another separator.
    names = lines[2] if plain_start and len(lines) > 2 and not lines[1] else lines[0]
    among_names = [separator for separator in present if separator in names]
    if len(among_names) == 1 and (only := among_names[0]) != "," and f"{only} " not in names:
        as_wide = sum(line.count(only) == names.count(only) for line in lines)
        if as_wide > 2:
            return only
    import clevercsv

    dialect = clevercsv.Detector().detect(sample.replace("\0", ""), delimiters=present)
    if dialect is None:
        raise InputError(f"The separator could be any of {present}. Name it with {option('separator')}.")
    return dialect.delimiter or NO_SEPARATOR


def is_one_column(
    lines: list[str], separator: str, first_lines: np.ndarray, widths: np.ndarray, header_row: int | None
) -> bool:
    """Whether the separators are only punctuation under a single heading, as in a list of sentences.

    `lines` are the file's first. Each row has its first line, from 0, and its count of cells.
    """
    if header_row is not None:
        return widths[first_lines == header_row - 1].tolist() == [1]
    top = widths[:TOP_ROWS]
    first_split = int(np.argmax(top > 1))
    if first_split == 0:
        return bool(top[0] == 1)
    # Else the first line may be a title, over a table whose rows are mostly of one width.
    below, split = top[first_split:], top[top > 1]
    alike = np.bincount(split).max()
    if alike >= 2 and alike >= 0.7 * len(split) and 2 * alike >= len(below):
        return False
    # Rows may also end early. Their names are then on the widest line, and are not written as prose.
    if first_lines[first_split] >= len(lines):
        return True
    above, names = lines[first_lines[first_split] - 1 :][:2]
    are_names = below[0] == below.max() and below[0] in below[1:] and f"{separator} " not in names
    return not (are_names and (not above.strip() or len(split) >= 0.9 * len(below)))
