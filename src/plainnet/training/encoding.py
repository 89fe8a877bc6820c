"""From rows in memory to a shard: a plan's features, the targets and weights, and what the folds need."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.encoders.outcomes import TrainingFeatures
from plainnet.encoders.plan import Plan
from plainnet.encoders.rows import Examples, Rows
from plainnet.training.outcomes import TrainingOutcomes
from plainnet.training.shards import Shard
from plainnet.training.task import Task

_ACCENTED = 0.1  # of the rows; with fewer, the language is one that does without
_COPY_WEIGHT = 0.5  # so that a text that really has no accents outweighs a copy that looks the same


def as_examples(plan: Plan, task: Task, data: Dataset, rows: Rows | None = None) -> Examples:
    """The rows in memory with their targets and weights. `rows` is their encoding, if that is known."""
    rows, target = rows or plan.encode(data.table), task.target
    targets, weights = target.training_form(task.weighted(data), plan.precision)
    for encoder, columns in plan.derived_numbers:
        emphasis = encoder.emphasis(rows.parts["numbers"][:, columns])
        if emphasis is not None:
            weights = emphasis if weights is None else emphasis * weights
    if rows.spread is not None:  # an outlier's is infinite: no candidate learns from it, or is judged on it
        is_usual = np.isfinite(rows.spread).all(axis=1)
        rows = replace(rows, spread=np.where(is_usual[:, None], rows.spread, 1))
        weights = is_usual * (1.0 if weights is None else weights)
    return Examples(rows, targets, weights, target.scale)


def mean_weight(examples: Examples) -> float:
    return 1.0 if examples.weights is None else float(examples.weights.mean())


def in_units_of(weight: float, examples: Examples) -> Examples:
    """For a network, whose steps must not depend on the weights' scale. A linear model keeps its weights."""
    if examples.weights is None or examples.targets.dtype != np.float32:
        return examples
    return replace(examples, weights=(examples.weights / weight).astype(np.float32))


@dataclass(frozen=True)
class ShardEncoder:
    """Encodes training rows, whose features that come from targets must not know their own."""

    plan: Plan
    outcomes: TrainingOutcomes
    training_features: Mapping[str, TrainingFeatures]  # by the kind of encoder

    def encode(self, data: Dataset, columns: Rows | None = None) -> Shard:
        """The rows in memory, with their weights as given. `columns` is from `Plan.encode_columns`."""
        columns = columns or self.plan.encode_columns(data.table)
        versions = {}
        if self.training_features:
            is_sample = data is self.outcomes.data
            outcomes = self.outcomes.sample if is_sample else self.outcomes.of(data, columns.codes)
            versions = {kind: features(outcomes) for kind, features in self.training_features.items()}
        rows = self.plan.derive(columns, {kind: arrays[0] for kind, arrays in versions.items()})
        return Shard(
            as_examples(self.plan, self.outcomes.task, data, rows),
            self.outcomes.folds.positions(data),
            self.outcomes.task.clusters(data),
            member_numbers=self._member_numbers(rows, versions),
        )

    def _member_numbers(self, rows: Rows, versions: Mapping[str, np.ndarray]) -> np.ndarray | None:
        """`Shard.member_numbers`, if any encoder has a version for each member."""
        members = max((len(arrays) - 1 for arrays in versions.values()), default=0)
        if not members:
            return None
        blocks = []
        for encoder, columns in self.plan.derived_numbers:
            shared, by_member = rows.parts["numbers"][:, columns], versions.get(encoder.kind, np.empty(0))[1:]
            blocks.append(by_member if len(by_member) else np.broadcast_to(shared, (members, *shared.shape)))
        return np.concatenate(blocks, axis=2).transpose(1, 0, 2)


def is_accented(data: Dataset) -> bool:
    """Whether enough of the rows in memory have a text with accents for people to type some without."""
    return len(_without_accents(data)[1]) >= _ACCENTED * data.table.length


def with_unaccented_copies(shard: Shard, plan: Plan, data: Dataset) -> Shard:
    """The shard of `data`, followed by its rows that have accents as if typed without them.

    Terms count in both forms anyway, but a pretrained encoder makes something quite new of a bare text.
    """
    bare_texts, copied = _without_accents(data)
    length = data.table.length
    rows = shard.examples.rows
    originals = replace(rows, sparse=None).take(copied)
    copies = plan.encode(replace(data.table, texts=bare_texts).take(copied))
    for _, columns in plan.derived_numbers:  # worked out afresh, these would know the row's own target
        copies.parts["numbers"][:, columns] = originals.parts["numbers"][:, columns]
    without_rows = replace(shard, examples=replace(shard.examples, rows=Rows(length)))
    both = without_rows.take(np.append(np.arange(length), copied))
    made_up = np.arange(len(both.positions)) >= length
    weights = np.ones(len(made_up), np.float32) if both.examples.weights is None else both.examples.weights
    weights[made_up] *= _COPY_WEIGHT
    rows = rows.followed_by(replace(copies, offset=originals.offset, spread=originals.spread))
    return replace(both, examples=replace(both.examples, rows=rows, weights=weights), made_up=made_up)


def _without_accents(data: Dataset) -> tuple[list[list[str | None]], np.ndarray]:
    """The columns of text without their accents, and the numbers of the rows that this changes."""
    from plainnet.encoders.terms.tokens import without_accents  # which loads kernels

    texts = [list(cells) for cells in data.table.texts]
    bare = [without_accents(cells) for cells in texts]
    return bare, np.flatnonzero((np.array(texts, object) != np.array(bare, object)).any(axis=0))
