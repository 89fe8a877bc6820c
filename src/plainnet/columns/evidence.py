"""Settling which of several conventions a file follows, such as a decimal point or a decimal comma."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from plainnet.columns.unreadable import are_few

# The verdicts on cells that disagree, and on those that show another convention too thinly.
MIXED, THIN = "mixed", "thin"

_FEWEST_CELLS_WITH_A_STRAY = 20


@dataclass(frozen=True)
class Evidence:
    """What a column's cells show of their convention. That of several chunks adds up."""

    cells: int = 0  # that are filled
    proofs: Counter[str] = field(default_factory=Counter)  # the cells that only this convention can read
    # The cells that have two meanings, under the convention that they lean to, or else under "".
    # "1,250" leans to the decimal comma, since the other reading needs a mark of thousands.
    two_way: Counter[str] = field(default_factory=Counter)
    example: str = ""  # of those

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(
            self.cells + other.cells,
            self.proofs + other.proofs,
            self.two_way + other.two_way,
            self.example or other.example,
        )

    def verdict(self, usual: str | None, fewest: int) -> str | None:
        """The convention that the cells show, or MIXED or THIN, or None if they show none.

        One that is not the `usual` needs `fewest` proofs, and to be seen throughout the column.
        """
        if not self.proofs:
            return None
        ((leader, proofs),) = self.proofs.most_common(1)
        if not are_few(self.proofs.total() - proofs, self.proofs.total()):
            return MIXED
        if leader == usual:
            return usual
        suggestive = proofs + self.two_way[leader]
        if self.cells >= _FEWEST_CELLS_WITH_A_STRAY and suggestive <= 1 + self.cells // 100:
            return None
        throughout = proofs >= max(fewest, self.cells / 20) and suggestive >= self.cells / 4
        return leader if throughout or usual is None else THIN


def settle(
    evidence: Mapping[str, Evidence], usual: Mapping[str, str | None], told: str | None, fewest: int
) -> dict[str, str | None]:
    """Each column's convention, or None where the file leaves that open.

    A column's own cells count first, then what the user has `told`, then the columns whose `usual`
    convention is the same, and last the usual convention itself.
    """
    verdicts = {name: own.verdict(usual[name], fewest) for name, own in evidence.items()}
    shown_by_usual: dict[str | None, set[str]] = {convention: set() for convention in usual.values()}
    for name, verdict in verdicts.items():
        if verdict is not None:
            shown_by_usual[usual[name]].add(verdict)

    def convention(name: str) -> str | None:
        if verdicts[name] not in (None, MIXED, THIN):
            return verdicts[name]
        if told:
            return told
        if verdicts[name] == MIXED:
            return None
        shown = shown_by_usual[usual[name]]
        if not shown:
            return usual[name]
        decided = shown - {MIXED, THIN}
        return decided.pop() if len(decided) == 1 else None

    return {name: convention(name) for name in evidence}
