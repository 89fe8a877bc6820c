"""Strings to tokens, in any script."""

import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from plainnet.columns.table import Strings
from plainnet.encoders.terms import kernels
from plainnet.io.unicode import normalised
from plainnet.support.errors import require

MAX_CHARACTERS = 200_000_000  # in one column at one time; keeps every offset within 32 bits
_POINTS_PER_CHUNK = 1 << 18  # enough for most of a chunk's tokens to be repeats
_POINTS_A_SLOT = 16  # of the table in which they are recognised

_IDEOGRAPHS_AND_KANA = ((0x3040, 0x30FF), (0x3400, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF))
_VARIATION_SELECTORS = ((0xFE00, 0xFE0F), (0xE0100, 0xE01EF))
_LAST_ACCENTED = 0x1FFF
_ZERO_WIDTH_SPACE = "\u200b"

_UNSPACED = "".join(f"{chr(low)}-{chr(high)}" for low, high in _IDEOGRAPHS_AND_KANA)
WRITTEN_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")  # as a reader sees one, with its punctuation

# Filled as characters are first met: looking up all of Unicode would take half a second.
_ROLES = np.zeros(sys.maxunicode + 1, np.uint8)


def _role(point: int) -> int:
    character = chr(point)
    category = unicodedata.category(character)
    if category[0] == "Z" or category == "Cc" or character == _ZERO_WIDTH_SPACE:
        return kernels.BLANK
    if category in ("Cf", "Cs") or any(low <= point <= high for low, high in _VARIATION_SELECTORS):
        return kernels.INVISIBLE
    if character in "'’":
        return kernels.APOSTROPHE
    if category[0] == "M":
        return kernels.MARK
    if category[0] == "P":
        return kernels.PUNCTUATION
    if category[0] in "LN" and not any(low <= point <= high for low, high in _IDEOGRAPHS_AND_KANA):
        return kernels.LETTER
    return kernels.SOLITARY


def _roles(points: np.ndarray) -> np.ndarray:
    roles = _ROLES[points]
    if roles.all():
        return roles
    for point in np.unique(points[roles == 0]).tolist():
        _ROLES[point] = _role(point)
    return _ROLES[points]


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    # Folding can undo composition (ǰ becomes j and a caron), hence the second pass.
    return normalised("NFC", normalised("NFC", text).casefold())


@cache
def _bare_letters() -> np.ndarray:
    """For each of the first code points, that of the same Latin, Greek or Cyrillic letter without accents."""
    bare = np.arange(_LAST_ACCENTED + 1, dtype=np.uint32)
    for point in range(0xC0, len(bare)):
        letter, *marks = list(normalised("NFD", chr(point)))
        if marks and letter.isalpha() and all("\u0300" <= mark <= "\u036f" for mark in marks):
            bare[point] = ord(letter)
    bare[code_points("đłøıħ")] = code_points("dloih")  # Unicode does not take these apart
    return bare[bare]


def unaccented(points: np.ndarray) -> np.ndarray:
    """Each letter stays in its place, so a span of `points` is a span of the result."""
    if points.max(initial=0) < 0xC0:
        return points
    return np.where(points <= _LAST_ACCENTED, _bare_letters().take(points, mode="clip"), points)


def without_accents(texts: Sequence[str | None]) -> list[str | None]:
    """Each text without its accents. One that has none stays exactly as it is."""
    rows = [row for row, text in enumerate(texts) if text and not text.isascii()]
    composed = [normalised("NFC", texts[row] or "") for row in rows]
    # All at once, since NumPy's calls would take most of the time for each text alone.
    joined = unaccented(code_points("".join(composed))).tobytes().decode("utf-32-le", "surrogatepass")
    found, start = list(texts), 0
    for row, text in zip(rows, composed, strict=True):
        bare = joined[start : start + len(text)]
        start += len(text)
        if bare != text:
            found[row] = bare
    return found


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32).copy()


def from_code_points(points: np.ndarray) -> str:
    return points.tobytes().decode("utf-32-le")


@dataclass(frozen=True)
class Occurrences:
    """Every occurrence of a term in some texts. A repeated token's occurrences mostly share their spans."""

    spans: np.ndarray  # (spans, 3) int32
    numbers: np.ndarray  # (occurrences,) uint32: each one's span
    ends: np.ndarray  # (texts,) int64: where each text's occurrences end

    def count(self, ids: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each text's distinct terms, how often it has each, and where each text's end.

        `ids` is (spans, 1 or 2) int32: the terms that each span counts as, which are below `width`, or -1.
        """
        room, ends = len(self.numbers) * ids.shape[1] + 1, np.empty_like(self.ends)
        terms, counts = np.empty(room, np.int32), np.empty(room, np.float32)
        kernels.tally(self.numbers, self.ends, ids, np.zeros(width + 1, np.int32), terms, counts, ends)
        return terms[: ends[-1]], counts[: ends[-1]], ends


@dataclass(frozen=True)
class TokenStream:
    """Texts as code points, each written " token token token ". Text i is points[bounds[i]:bounds[i + 1]]."""

    points: np.ndarray
    bounds: np.ndarray
    subword: bool

    def occurrences(self) -> Iterator[Occurrences]:
        """A chunk of the texts at a time."""
        first, rows = 0, len(self.bounds) - 1
        while first < rows:
            last = min(rows, int(self.bounds.searchsorted(self.bounds[first] + _POINTS_PER_CHUNK)))
            bounds = self.bounds[first : last + 1]
            points = int(bounds[-1] - bounds[0])
            recent = np.zeros(
                (1 << (min(points, _POINTS_PER_CHUNK) // _POINTS_A_SLOT).bit_length(), 3), np.int64
            )
            spans = np.empty((points * kernels.SPANS_PER_POINT, 3), np.int32)
            numbers, ends = np.empty(len(spans), np.uint32), np.empty(last - first, np.int64)
            count = kernels.find_spans(self.points, bounds, self.subword, recent, spans, numbers, ends)
            yield Occurrences(spans[:count], numbers[: ends[-1]], ends)
            first = last

    def shuffled(self) -> "TokenStream":
        """The same texts in a fixed, scattered order."""
        order = np.random.default_rng(0).permutation(len(self.bounds) - 1)
        texts = np.split(self.points, self.bounds[1:-1])
        bounds = np.concatenate([[0], np.diff(self.bounds)[order].cumsum()])
        return TokenStream(np.concatenate([texts[row] for row in order]), bounds, self.subword)


def token_stream(cells: Strings, subword: bool) -> TokenStream:
    texts = [_fold(cell or "") for cell in (cells if isinstance(cells, list) else cells.to_list())]
    ends = np.fromiter(map(len, texts), np.int64, len(texts)).cumsum()
    total = int(ends[-1]) if texts else 0
    require(
        total <= MAX_CHARACTERS,
        f"A text column has {total:,} characters; the limit is {MAX_CHARACTERS:,} at a time. Use fewer rows.",
    )
    points = code_points("".join(texts))
    # At worst each character is a token, with a space before it, and a space closes each text.
    stream = np.empty(2 * total + len(texts), np.uint32)
    bounds = np.empty(len(texts) + 1, np.int64)
    kernels.write_tokens(points, _roles(points), ends, subword, stream, bounds)
    return TokenStream(stream[: bounds[-1]], bounds, subword)


def tokenise(text: str, punctuation: bool = False) -> list[str]:
    """The tokens of one text. Punctuation marks are tokens only for the "subword" encoding."""
    return from_code_points(token_stream([text], punctuation).points).split()
