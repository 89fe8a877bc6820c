"""What every kind of candidate is: a spec that can be fitted on the shared features, giving a `Run`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from plainnet.encoders.base import Feature
from plainnet.encoders.plan import Plan
from plainnet.model.ensemble import Ensemble, Member
from plainnet.model.record import CandidateRecord, TrainingRecord
from plainnet.model.target import Target
from plainnet.support.variants import Variant
from plainnet.training.features import Features
from plainnet.training.held_out import HeldOut
from plainnet.training.progress import Progress
from plainnet.training.run_files import RunFile
from plainnet.training.runtime import Runtime
from plainnet.training.settings import changed
from plainnet.training.task import Task


class Candidate(Variant):
    """A kind of learner with its settings: a frozen dataclass, which a checkpoint stores.

    A subclass sets `kind`, declares as fields those of these attributes that it lets a recipe set, and writes
    `fit`. A recipe then lists it.
    """

    name: str  # among the recipe's candidates
    seed: int = 0
    unread: tuple[str, ...] = ()  # the kinds of encoder in the shared plan that it goes without
    calibrate: bool = False  # held-out rows correct a classifier's logits, and a regressor's quantiles
    # It only adds to the recipe's main candidates: it trains only if rows are held out, and is never the
    # model alone.
    auxiliary: bool = False
    # An auxiliary one that the user did not ask for. It goes unmentioned if it cannot be trained, and leaves
    # the main candidate some weight, so that the model is still of the kind that was asked for.
    unasked: bool = False
    monotonic: tuple[
        tuple[str, int], ...
    ] = ()  # columns, and 1 or -1 for how the first output moves with each

    def fit(self, task: Task, features: Features, runtime: Runtime, file: RunFile | None) -> "Run":
        """Train a member on each of the features' folds.

        One that can stop and go on keeps its state in `file`.
        """
        raise NotImplementedError

    def fit_from(
        self, starts: Sequence[Member], task: Task, features: Features, runtime: Runtime, file: RunFile | None
    ) -> "Run":
        """As `fit`, but its first members go on from these of its own, if its kind can."""
        return self.fit(task, features, runtime, file)

    def with_user_settings(self, settings: Mapping[str, Any]) -> Self:
        """With those of the user's settings that it has, in place of the recipe's."""
        return changed(self, settings)

    def for_refit(self, run: "Run") -> Self:
        """The spec that trains on every row for as long as its `run` on the folds found best."""
        return changed(self, {"epochs": run.progress.mean_kept_epoch})

    def work(self, task: Task, features: Features, epochs: int | None = None) -> float:
        """The multiply-adds in all its epochs, or in so many. 0 if it simply stops when time runs out."""
        return 0.0

    def signs(self, plan: Plan) -> tuple[int, ...]:
        """As `Network.monotonic`. A column's value is constrained, and the flag for its gaps is not."""
        wanted = {Feature(name, name): sign for name, sign in self.monotonic}
        return tuple(wanted.get(feature, 0) for feature in plan.features("numbers")) if wanted else ()


@dataclass(frozen=True)
class Run:
    """A trained candidate."""

    candidate: Candidate
    members: tuple[Member, ...]
    held_out: HeldOut  # its out-of-fold outputs
    progress: Progress
    seconds: float = 0.0
    state: Any = None  # what `partial_fit` needs to go on from it, beside the model

    def joined_by(self, other: "Run", share: float) -> "Run":
        """With the members of another run of the same candidate, which together get `share` of its weight."""
        own = [replace(member, share=(1 - share) / len(self.members)) for member in self.members]
        added = [replace(member, share=share / len(other.members)) for member in other.members]
        network = self.members[0].network
        if not network.trees:  # members that share one network are stored once, and run together
            added = [replace(member, network=network) for member in added]
        return replace(self, members=(*own, *added), seconds=self.seconds + other.seconds)

    def as_model(
        self,
        target: Target,
        members: Sequence[Member],
        settings: dict[str, Any],
        candidates: Sequence[CandidateRecord],
    ) -> Ensemble:
        """The model of these members, whose record shows this run's history and `settings`."""
        kept_epochs = tuple(member.kept_epoch for member in self.progress.members)
        record = TrainingRecord(self.progress.history, settings, kept_epochs, candidates=tuple(candidates))
        return Ensemble(target, tuple(members), record)
