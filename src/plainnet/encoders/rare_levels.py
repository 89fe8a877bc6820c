"""Short hashes, by which a model knows a rare level without holding it. docs/privacy.md has the reasons.

A hash is a few hexadecimal digits: enough to tell a column's rare levels apart, and so few that a vast number
of other strings have the same. It is of the level without its case and spacing or, if it starts with `EXACT`,
of the level as it is written.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from plainnet.columns.categories import loose_spelling
from plainnet.encoders.murmur import murmur

EXACT = "="
ALL_DIGITS = 8
HASH = re.compile(rf"{EXACT}?[0-9a-f]{{1,{ALL_DIGITS}}}")

_HASHES_A_LEVEL = 256  # at least, so at most one unseen level in so many is taken for a rare one


@lru_cache(maxsize=1 << 16)
def _placed(character: str, place: int, exact: bool) -> int:
    own = murmur(character.encode(errors="surrogatepass"))
    return murmur(((own + place) % 2**31).to_bytes(4, "little"), seed=int(exact))


def _digits(level: str, exact: bool) -> str:
    """All the digits of a hash. It is a sum over the characters, so that a graph can leave spaces out."""
    spelling = level if exact else "".join(level.casefold().split())
    total = sum(_placed(character, place, exact) for place, character in enumerate(spelling, 1))
    return f"{total % 16**ALL_DIGITS:0{ALL_DIGITS}x}"


def short_hashes(rare: Sequence[str], readable: Sequence[str], earlier: Sequence[str] = ()) -> list[str]:
    """A hash for each of a column's `rare` levels, which none of the others has, nor any `earlier` hash."""
    fewest = 1
    while 16**fewest < _HASHES_A_LEVEL * (len(rare) + len(earlier)):
        fewest += 1
    loose = [_digits(level, exact=False) for level in rare]
    short_loose = _shortened([*loose, *earlier], fewest)[: len(rare)]

    # Levels that differ only in case or spacing can be told apart only as they are written.
    counts, taken = Counter(loose), set(map(loose_spelling, readable))
    is_shared = [
        counts[own] > 1 or loose_spelling(level) in taken for own, level in zip(loose, rare, strict=True)
    ]
    if not any(is_shared):
        return short_loose
    exact = [_digits(level, exact=True) for level in rare]
    short_exact = _shortened([*exact, *(each.removeprefix(EXACT) for each in earlier)], fewest)
    return [EXACT + short_exact[at] if shared else short_loose[at] for at, shared in enumerate(is_shared)]


def _shortened(hashes: Sequence[str], fewest: int) -> list[str]:
    """The first `fewest` digits of each, and more of those that another begins with too."""
    short = [""] * len(hashes)
    waiting = list(range(len(hashes)))
    for length in range(fewest, ALL_DIGITS + 1):
        for at in waiting:
            short[at] = hashes[at][:length]
        counts = Counter(short[at] for at in waiting)
        waiting = [at for at in waiting if counts[short[at]] > 1]
    return short


@dataclass(frozen=True)
class HashedCodes:
    """The codes of the levels that have one kind of hash."""

    codes: Mapping[str, int]  # by the hash's digits
    exact: bool

    @cached_property
    def lengths(self) -> list[int]:
        return sorted(set(map(len, self.codes)))

    def code(self, level: str) -> int:
        """That of the level's hash, or 0."""
        if not self.codes:
            return 0
        digits = _digits(level, self.exact)
        return max(self.codes.get(digits[:length], 0) for length in self.lengths)
