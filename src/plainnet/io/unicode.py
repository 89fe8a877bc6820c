"""Unicode's normal forms, in time that grows no faster than the text."""

import unicodedata
from itertools import groupby
from typing import Literal

Form = Literal["NFC", "NFD", "NFKC", "NFKD"]

_CHARACTERS_A_PIECE = 256


def normalised(form: Form, text: str) -> str:
    """What `unicodedata.normalize` gives.

    That sorts a letter's marks by insertion, which takes minutes for a cell that is all marks. So a long text
    is cut before letters, and a piece that still is long has its marks sorted first.
    """
    if len(text) <= _CHARACTERS_A_PIECE or text.isascii():
        return unicodedata.normalize(form, text)
    pieces, start = [], 0
    while start < len(text):
        end = start + _CHARACTERS_A_PIECE
        while end < len(text) and not _stands_apart(text[end]):
            end += 1
        piece = text[start:end]
        if len(piece) > 2 * _CHARACTERS_A_PIECE:
            piece = _decomposed("NFKD" if "K" in form else "NFD", piece)
        pieces.append(unicodedata.normalize(form, piece))
        start = end
    return "".join(pieces)


def _stands_apart(character: str) -> bool:
    """Whether no form moves this character, or joins it to the one before, as it does marks and jamo."""
    first = unicodedata.normalize("NFKD", character)[0]
    category = unicodedata.category(first)
    return category[0] != "M" and not "\u1160" <= first <= "\u11ff" and first < "\U00010000"


def _decomposed(form: Form, text: str) -> str:
    starts = range(0, len(text), _CHARACTERS_A_PIECE)
    unsorted = "".join(unicodedata.normalize(form, text[at : at + _CHARACTERS_A_PIECE]) for at in starts)
    runs = groupby(unsorted, lambda character: unicodedata.combining(character) > 0)
    return "".join("".join(sorted(run, key=unicodedata.combining)) for _, run in runs)
