"""A recipe: the candidates of a fit, and all that they share. `recipes` chooses one for the data at hand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from plainnet.support.errors import ensure
from plainnet.training.candidate import Candidate
from plainnet.training.features import Preparation
from plainnet.training.settings import changed, flat


@dataclass(frozen=True)
class Holdout:
    """How many members each candidate has, and what they hold out."""

    members: int = 1
    validation_fraction: float = 0.0
    # If not 0, `members` only judge a candidate on their folds, and this many then train on every row.
    final_members: int = 0
    # If not 0, those do not start afresh. Each goes on from one that judged, for this share of its epochs.
    continued_share: float = 0.0
    # If not 0, the folds are a race. A candidate that wins enough weight gets this many more members, which
    # train on every row and join the others.
    added_members: int = 0


@dataclass(frozen=True)
class NoisyTable:
    """The candidates for a table that an early network shows to be noisy, and what shows that."""

    candidates: tuple[Candidate, ...]  # one for each of the recipe's own
    early_peak: float  # it was at its best before this share of its epochs,
    unexplained: float  # and its held-out loss was then over this share of a constant guess's
    judge: int = 0  # which candidate shows it, counted from 0 among those that are not auxiliary


@dataclass(frozen=True)
class Recipe:
    candidates: tuple[Candidate, ...]  # in the order in which they are tried
    preparation: Preparation
    holdout: Holdout = field(default_factory=Holdout)
    if_noisy: NoisyTable | None = None
    keeps_best_only: bool = False  # one candidate gets all the weight
    refits: bool = False  # the candidates that get weight are then trained on every row
    additive: bool = False  # the members, which have no hidden layer, then become one sum of points
    seed: int = 0
    # Kinds of encoder that held-out rows accept or reject outright: the weight goes either to the candidates
    # that read them, or to the controls, which leave them unread.
    on_trial: tuple[str, ...] = ()

    @property
    def first(self) -> Candidate:
        return self.candidates[0]

    def is_control(self, candidate: Candidate) -> bool:
        return any(kind in candidate.unread for kind in self.on_trial)

    def changed(self, **settings: Any) -> "Recipe":
        """With these settings, in every candidate or in what they share."""
        unknown = settings.keys() - self.settings_of(self.first).keys()
        ensure(not unknown, f"A recipe has no setting {sorted(unknown)}.")
        shared = replace(
            self, preparation=changed(self.preparation, settings), holdout=changed(self.holdout, settings)
        )
        return shared.with_each(lambda candidate: changed(candidate, settings))

    def with_each(self, change: Callable[[Candidate], Candidate]) -> "Recipe":
        """With every candidate as `change` makes it."""
        return self.with_lists(lambda candidates: list(map(change, candidates)))

    def with_lists(self, change: Callable[[Sequence[Candidate]], Sequence[Candidate]]) -> "Recipe":
        """With its list of candidates, and any list for a noisy table, as `change` makes it."""
        if_noisy = self.if_noisy and replace(
            self.if_noisy, candidates=tuple(change(self.if_noisy.candidates))
        )
        return replace(self, candidates=tuple(change(self.candidates)), if_noisy=if_noisy)

    def settings_of(self, candidate: Candidate) -> dict[str, Any]:
        """All that a candidate is trained with, by name."""
        return flat(candidate) | flat(self.holdout) | flat(self.preparation)
