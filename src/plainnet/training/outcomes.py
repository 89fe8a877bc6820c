"""The training rows' codes and targets, for the encoders that learn from them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.folds import Folds
from plainnet.datasets.units import Placement
from plainnet.encoders.outcomes import Outcomes
from plainnet.encoders.plan import Plan
from plainnet.training.spool import Replay
from plainnet.training.task import Task


@dataclass(frozen=True)
class TrainingOutcomes:
    """An `OutcomeSource`. Nothing is worked out or read unless an encoder asks for it."""

    data: Dataset
    task: Task
    folds: Folds
    plan: Plan
    sample_codes: np.ndarray | None  # of the rows in memory
    seed: int

    @property
    def rows(self) -> int:
        return self.data.rows

    @cached_property
    def sample(self) -> Outcomes:
        return self.of(self.data, self.sample_codes)

    @cached_property
    def chunks(self) -> Iterable[Outcomes]:
        return Replay(self.data.chunks(self._of_chunk)) if self.data.stream else [self.sample]

    def _of_chunk(self, chunk: Dataset) -> Outcomes:
        other_kinds = [encoder.kind for encoder in self.plan.encoders if encoder.part != "codes"]
        return self.of(chunk, self.plan.without(other_kinds)[0].encode_columns(chunk.table).codes)

    def of(self, rows: Dataset, codes: np.ndarray | None) -> Outcomes:
        """The outcomes of these rows in memory, which have these codes."""
        target, length = self.task.target, rows.table.length
        targets, weights = target.training_form(self.task.weighted(rows))
        held_out = np.ones((len(self.folds), length), bool)
        for member, fold in enumerate(self.folds.of(rows)):
            held_out[member, fold.training] = False
        return Outcomes(
            np.empty((length, 0), np.int32) if codes is None else codes,
            target.objective.point.ideal(targets),
            np.ones(length) if weights is None else weights,
            self._random_order(rows) if rows.times is None else rows.times,
            held_out,
        )

    @cached_property
    def _random_order(self) -> Placement:
        unit_of_row = self.folds.units.numbers(self.data)
        turns = np.random.default_rng(self.seed).permutation(unit_of_row.max() + 1)
        return Placement.of(
            self.data, self.folds.units, turns[unit_of_row] / len(turns), self.seed + _OWN_SEEDS
        )


_OWN_SEEDS = 2**33  # added to the seed, so that a unit's turn is unrelated to its fold
