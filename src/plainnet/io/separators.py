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
    if not any(s in lines[0] for s in present) and all(map(_COMMA_NUMBER.fullmatch, lines[1:])):
        return NO_SEPARATOR
    if len(present) < 2:
        return present[0] if present else NO_SEPARATOR
    import clevercsv

    dialect = clevercsv.Detector().detect(sample.replace("\0", ""), delimiters=present)
    if dialect is None:
        raise InputError(f"The separator could be any of {present}. Name it with {option('separator')}.")
    return dialect.delimiter or NO_SEPARATOR


def is_one_column(lines: np.ndarray, widths: np.ndarray, header_row: int | None) -> bool:
    """Whether the separators are only punctuation under a single heading, as in a list of sentences."""
    if header_row is not None:
        return widths[lines == header_row].tolist() == [1]
    top = widths[:TOP_ROWS]
    several = top[top > 1]
    if top[0] > 1 or len(several) == 0:
        return bool(top[0] == 1)
    alike = np.bincount(several).max()
    return bool(alike < 2 or alike < 0.7 * len(several) or 2 * alike < len(top) - np.argmax(top > 1))
