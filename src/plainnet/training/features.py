"""The stage of a fit that encodes the rows: a plan, and shards in memory or on disk."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import hstack, issparse

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.folds import AllRows, Fold, Folds
from plainnet.encoders.base import Encodings, Sample
from plainnet.encoders.outcomes import TrainingFeatures
from plainnet.encoders.plan import Plan, fit_columns, with_derived
from plainnet.encoders.rows import Examples, Rows
from plainnet.encoders.text import TextEncoder
from plainnet.model.objectives import Objective
from plainnet.model.target import Target
from plainnet.training.baselines import relative_examples
from plainnet.training.encoding import (
    ShardEncoder,
    as_examples,
    in_units_of,
    is_accented,
    mean_weight,
    with_unaccented_copies,
)
from plainnet.training.outcomes import TrainingOutcomes
from plainnet.training.shards import FoldedShard, Shard, once_for_each_member
from plainnet.training.spool import Spool
from plainnet.training.task import Task

_SHARD_BYTES = 32 * 2**20
_MOST_SMALL_SHARDS = 256  # however small the user's chunks
_FEWEST_SHARD_ROWS = 100
_MOST_COPIED_VALUES = 50_000_000  # for all the members' own copies of the rows


@dataclass(frozen=True)
class Preparation:
    """A recipe's choices of how the rows are prepared for all its candidates."""

    encodings: Encodings
    screening: bool = False  # a scout first looks for formulas and combinations to add to the encodings
    member_features: bool = False  # each member gets features that know none of its held-out targets
    unaccented_copies: bool = False  # texts are also trained on without their accents
    texts_as_new: bool = False  # a held-out text goes without the terms that no other has, as a new one would


@dataclass(frozen=True)
class Layout:
    """What a checkpoint keeps of the features. The same rows then give the same shards again."""

    plan: Plan
    shards: int

    def plan_without(self, kinds: tuple[str, ...]) -> Plan:
        """The same object for the same kinds, so that a model stores and runs it once for all its members."""
        if kinds not in self._plans:
            self._plans[kinds] = self.plan.without(kinds)[0]
        return self._plans[kinds]

    @cached_property
    def _plans(self) -> dict[tuple[str, ...], Plan]:
        return {(): self.plan}


@dataclass(frozen=True)
class Features:
    """The encoded rows and their folds. Data in memory is one shard."""

    layout: Layout
    shards: Sequence[Shard] | Spool
    folds: Folds
    rows: int
    objective: Objective
    validation: Examples | None = None  # the user's own rows, which judge the members that hold none out
    texts_with_term: np.ndarray | None = None  # (sparse columns,), if held-out texts are to be judged as new
    unread: tuple[str, ...] = ()  # the kinds of encoder whose features are left out
    member: int | None = None  # if only this member's fold is wanted

    @classmethod
    def fit(
        cls,
        data: Dataset,
        task: Task,
        folds: Folds,
        preparation: Preparation,
        seed: int,
        validation: Dataset | None = None,
        layout: Layout | None = None,
    ) -> "Features":
        """Fit a plan, unless a `layout` has one, and encode every row by it. A stream's rows go to disk."""
        sample = sample_of(data, task, folds, seed)
        if layout:
            plan, columns = layout.plan, layout.plan.encode_columns(data.table)
        else:
            plan, columns = fit_columns(sample, preparation.encodings)
        outcomes = TrainingOutcomes(data, task, folds, plan, columns.codes, seed)
        sample = replace(sample, outcomes=outcomes, code_columns=plan.code_columns)
        plan = plan if layout else with_derived(plan, sample, preparation.encodings)

        by_member = preparation.member_features and _can_copy_for_members(data, folds, plan, columns)
        encoder = ShardEncoder(plan, outcomes, _training_features(plan, sample, by_member))
        in_memory = encoder.encode(data, columns)
        weight_unit = mean_weight(in_memory.examples)
        adds_copies = preparation.unaccented_copies and bool(data.table.texts) and is_accented(data)

        def finished(shard: Shard, rows: Dataset) -> Shard:
            shard = replace(shard, examples=in_units_of(weight_unit, shard.examples))
            return with_unaccented_copies(shard, plan, rows) if adds_copies else shard

        layout = layout or Layout(plan, _count_shards(data, in_memory, task.target))
        shards: Sequence[Shard] | Spool
        if data.stream:
            del in_memory, columns
            shards = Spool(
                data.chunks(lambda chunk: finished(encoder.encode(chunk), chunk)), layout.shards, seed
            )
        else:
            shards = [finished(in_memory, data)]
        given = None
        if validation:
            given = as_examples(plan, task, validation)
            given = in_units_of(mean_weight(given), given)
        as_new = preparation.texts_as_new and plan.of_type(TextEncoder) and plan.inputs.sparse
        texts_with_term = _count_texts(shards, plan) if as_new else None
        return cls(layout, shards, folds, data.rows, task.target.objective, given, texts_with_term)

    @classmethod
    def of_examples(
        cls, plan: Plan, task: Task, examples: Examples, members: int = 1, groups: np.ndarray | None = None
    ) -> "Features":
        """Rows that are encoded already, on all of which every member trains. `groups` are as in `Shard`."""
        length = examples.rows.length
        shards = [Shard(examples, np.zeros(length), groups)]
        return cls(Layout(plan, 1), shards, AllRows(members), length, task.target.objective)

    def without(self, kinds: Sequence[str]) -> "Features":
        """The same rows, less the features from these kinds of encoder."""
        return replace(self, unread=tuple(kinds)) if kinds else self

    def for_member(self, member: int) -> "Features":
        """With only this member's fold."""
        return replace(self, member=member)

    def for_refit(self, members: int) -> "Features":
        """With so many members, which hold nothing out."""
        return replace(self, folds=AllRows(members), validation=None, texts_with_term=None)

    @cached_property
    def plan(self) -> Plan:
        return self.layout.plan_without(self.unread)

    @property
    def members(self) -> int:
        return len(self.folds) if self.member is None else 1

    @property
    def is_portable(self) -> bool:
        """Whether it can be sent to another process."""
        return not isinstance(self.shards, Spool)

    @property
    def known_encodings(self) -> dict[Plan, Rows]:
        """By plan: the rows as prediction would encode them, followed by any made-up ones.

        It is empty where training sees them otherwise: shuffled into shards, or with features from targets.
        """
        plan = self.layout.plan
        if (
            isinstance(self.shards, Spool)
            or plan.stages[1]
            or self.shards[0].examples.rows.offset is not None
        ):
            return {}
        return {plan: self.shards[0].examples.rows}

    @cached_property
    def sizes(self) -> np.ndarray:
        """(shards, members, 2): how many rows each member trains on, and how many it holds out."""
        folded = (self.read(index) for index in range(len(self.shards)))
        return np.array(
            [[(len(fold.training), len(fold.validation)) for fold in shard.folds] for shard in folded]
        )

    @property
    def validates(self) -> bool:
        """Whether any row is held out."""
        return bool(self.sizes[..., 1].any())

    def read(self, index: int) -> FoldedShard:
        """One shard, with its members' folds. A lone shard is prepared only once."""
        return self._lone_shard if len(self.shards) == 1 else self._prepare(index)

    @cached_property
    def _lone_shard(self) -> FoldedShard:
        return self._prepare(0)

    def _prepare(self, index: int) -> FoldedShard:
        shard = self._with_folds(self.shards[index])
        if self.validation and index == 0 and isinstance(self.folds, AllRows):
            given = np.arange(self.validation.rows.length)
            shard = replace(
                shard, folds=[Fold(fold.training, given) for fold in shard.folds], validation=self.validation
            )
        if self.texts_with_term is not None:
            as_new = _as_new_texts(self.layout.plan, shard.examples, self.texts_with_term)
            shard = replace(shard, validation=as_new)
        if self.member is not None:
            shard = replace(shard, folds=[shard.folds[self.member]])
        return self._relative(self._narrowed(shard) if self.unread else shard)

    def _narrowed(self, shard: FoldedShard) -> FoldedShard:
        narrowed = self.layout.plan.without(self.unread)[1]
        examples = replace(shard.examples, rows=narrowed(shard.examples.rows))
        validation = shard.validation and replace(shard.validation, rows=narrowed(shard.validation.rows))
        return replace(shard, examples=examples, validation=validation)

    def _relative(self, shard: FoldedShard) -> FoldedShard:
        """With its examples relative to their baselines, if the plan has any."""
        if shard.examples.rows.offset is None:
            return shard
        return replace(
            shard,
            examples=relative_examples(shard.examples, self.objective),
            validation=shard.validation and relative_examples(shard.validation, self.objective),
            absolute=(shard.validation_examples, self.objective),
        )

    def _with_folds(self, shard: Shard) -> FoldedShard:
        if shard.member_numbers is not None and not isinstance(self.folds, AllRows):
            shard = shard.without_made_up_rows()  # a copy of them for each member would cost too much
            return once_for_each_member(shard, self.folds.split(shard.positions))
        folds = self.folds.split(shard.positions)
        if shard.made_up is not None:
            folds = [Fold(fold.training, fold.validation[~shard.made_up[fold.validation]]) for fold in folds]
        return FoldedShard(shard.examples, folds, groups=shard.groups)


def sample_of(data: Dataset, task: Task, folds: Folds, seed: int) -> Sample:
    """What the encoders may learn from."""
    target = task.target
    targets, weights = target.training_form(task.weighted(data))
    return Sample(
        data.table,
        data.census.levels if data.stream else {},
        lambda: target.objective.point.ideal(targets),
        weights,
        None if folds.units.by == "row" else folds.units.numbers(data),
        seed,
        data.times,
        data.keys.by.name if data.keys else "",
        target.objective.link,
        0.0 if target.center is None else -target.center / target.scale,
        target.exposure,
    )


def _training_features(plan: Plan, sample: Sample, by_member: bool) -> dict[str, TrainingFeatures]:
    """For each kind of encoder in the plan that learns from targets: how training rows get its features."""
    by_kind = {encoder.kind: encoder.for_training(sample, by_member) for encoder in plan.stages[1]}
    return {kind: features for kind, features in by_kind.items() if features}


def _can_copy_for_members(data: Dataset, folds: Folds, plan: Plan, columns: Rows) -> bool:
    """Rows in time order need no copies, since their features come from earlier rows alone."""
    values_per_row = columns.values_per_row + sum(encoder.width for encoder in plan.stages[1])
    affordable = data.rows * len(folds) * values_per_row <= _MOST_COPIED_VALUES
    return affordable and data.times is None and not isinstance(folds, AllRows)


def _count_shards(data: Dataset, sample: Shard, target: Target) -> int:
    if not data.stream:
        return 1
    stored = sum(part.nnz * 12 if issparse(part) else part.nbytes for part in sample.arrays().values())
    # With room for what is worked out for each row: its places in the folds, or its classes' probabilities.
    row_bytes = stored // len(sample.positions) + 64 + 8 * target.outputs
    if sample.member_numbers is not None:
        row_bytes *= sample.member_numbers.shape[1]
    shard_rows = _SHARD_BYTES // row_bytes
    if data.stream.chunk_rows:
        shard_rows = min(shard_rows, max(data.stream.chunk_rows, data.rows // _MOST_SMALL_SHARDS))
    return -(-data.rows // max(shard_rows, _FEWEST_SHARD_ROWS))


def _count_texts(shards: Sequence[Shard] | Spool, plan: Plan) -> np.ndarray:
    """For each sparse column: how many of the real rows have it."""
    counts = np.zeros(plan.inputs.sparse, np.int64)
    for index in range(len(shards)):
        shard = shards[index]
        terms = shard.examples.rows.parts["sparse"]
        is_real = slice(None) if shard.made_up is None else np.repeat(~shard.made_up, np.diff(terms.indptr))
        np.add.at(counts, terms.indices[is_real], 1)
    return counts


def _as_new_texts(plan: Plan, examples: Examples, texts_with_term: np.ndarray) -> Examples:
    """The examples as they are judged when held out.

    Each text column's terms follow those of the one before.
    """
    terms, parts, start = examples.rows.parts["sparse"], [], 0
    for encoder in plan.of_type(TextEncoder):
        columns = slice(start, start + encoder.width)
        own = terms if encoder.width == terms.shape[1] else terms[:, columns]
        parts.append(encoder.as_if_new(own, texts_with_term[columns]))
        start += encoder.width
    as_new = parts[0] if len(parts) == 1 else hstack(parts, format="csr")
    return replace(examples, rows=replace(examples.rows, sparse=as_new))
