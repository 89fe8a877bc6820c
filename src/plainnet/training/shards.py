"""A dataset, encoded, as shards that are each small enough to hold. Data in memory is one shard."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse import hstack, issparse

from plainnet.datasets.dataset import Dataset
from plainnet.datasets.splits import Fold
from plainnet.encoders.base import Encodings, Sample
from plainnet.encoders.plan import Plan, fit_plan, rows_by_fold
from plainnet.encoders.rows import Examples, Rows
from plainnet.encoders.text import TextEncoder
from plainnet.model.target import Target
from plainnet.training.class_weights import reweighted, weigh_classes
from plainnet.training.held_out import HeldOut
from plainnet.training.spool import Spool

_SHARD_BYTES = 32 * 2**20
_MOST_SMALL_SHARDS = 256  # however small the user's chunks
_FEWEST_SHARD_ROWS = 100
_MOST_COPIED_VALUES = 50_000_000


@dataclass(frozen=True)
class Encoded:
    """Every shard is a fair sample of the whole."""

    plan: Plan
    lengths: list[int]
    read: Callable[[int], Examples]
    class_weights: np.ndarray | None = None  # that the examples' weights include
    sample: Sample | None = None  # that the plan was fitted on, if that was all the rows


def as_examples(
    plan: Plan, target: Target, data: Dataset, rows: Rows | None = None, unit: float | None = None
) -> Examples:
    """`rows` is the data's table, if the plan has encoded it already.

    A network's weights are divided by `unit`, or else by their mean, so that their scale changes no step.
    """
    (targets, weights), rows = target.training_form(data, plan.precision), rows or plan.encode(data.table)
    for encoder, columns in plan.derived_numbers:
        if (emphasis := encoder.emphasis(rows.parts["numbers"][:, columns])) is not None:
            weights = emphasis if weights is None else emphasis * weights
    if weights is not None and plan.precision == "float32":
        weights = (weights / (unit or weights.mean())).astype(np.float32)
    return Examples(rows, targets if rows.offset is None else targets - rows.offset, weights, target.scale)


@contextmanager
def encode_dataset(
    data: Dataset, target: Target, encodings: Encodings, seed: int = 0, class_weight: Any = None
) -> Iterator[Encoded]:
    """Fit a plan and encode the rows by it. A stream's go to a temporary file, in one pass."""
    factors = None
    if class_weight is not None and not data.stream:
        data = reweighted(data, target, factors := weigh_classes(class_weight, target, data))
    targets, weights = target.training_form(data)
    levels = data.stream.levels if data.stream else {}
    sample = Sample(
        data.table,
        levels,
        lambda: target.objective.point.ideal(targets),
        weights,
        data.units,
        seed,
        data.times,
        data.keys.by.name if data.keys else "",
        target.objective.link == "identity",
        target.exposure,
    )
    plan, rows = fit_plan(sample, encodings)
    if not data.stream:
        yield Encoded(plan, [data.rows], [as_examples(plan, target, data, rows)].__getitem__, factors, sample)
        return

    shard_rows = _SHARD_BYTES // _row_bytes(rows.take(slice(1000)), target)
    del rows
    if data.stream.chunk_rows:
        shard_rows = min(shard_rows, max(data.stream.chunk_rows, data.rows // _MOST_SMALL_SHARDS))
    with closing(Spool(-(-data.rows // max(shard_rows, _FEWEST_SHARD_ROWS)), seed)) as spool:
        unit = None if weights is None else weights.mean()
        for examples in data.shards(partial(as_examples, plan, target, unit=unit)):
            spool.add(examples)
        factors = None if class_weight is None else weigh_classes(class_weight, target, data)

        def read(index: int) -> Examples:
            found = replace(spool[index], target_units=target.scale)
            if factors is None:
                return found
            unit = factors @ data.average() if plan.precision == "float32" else 1.0
            own = (factors / unit).astype(plan.precision)[found.targets[:, 0].astype(np.int64)]
            return replace(found, weights=own if found.weights is None else own * found.weights)

        yield Encoded(plan, spool.lengths[: len(spool)].tolist(), read, factors)


def _row_bytes(rows: Rows, target: Target) -> int:
    """With room for what is worked out for each row: its places in the folds, or its classes' chances."""
    size = sum(part.nnz * 12 if issparse(part) else part.nbytes for part in rows.parts.values())
    return size // rows.length + 64 + 8 * target.outputs


@dataclass(frozen=True)
class Shard:
    """A fold for each member. Their validation rows are rows of `validation`, if that is given."""

    examples: Examples
    folds: Sequence[Fold]
    validation: Examples | None = None
    period: int | None = None  # if the examples are the same rows several times over: how many those are

    def held_out(self, rows: np.ndarray, outputs: np.ndarray, first_place: int = 0) -> HeldOut:
        """These of its validation rows, with a member's outputs for them."""
        examples = self.validation or self.examples
        weights = np.ones(len(rows)) if examples.weights is None else examples.weights[rows]
        exposure = None if examples.rows.exposure is None else examples.rows.exposure[rows]
        places = first_place + (rows % self.period if self.period else rows)
        offset = 0 if examples.rows.offset is None else examples.rows.offset[rows]
        return HeldOut(places, outputs + offset, examples.targets[rows] + offset, weights, exposure)


@dataclass(frozen=True)
class Shards:
    """Encoded data with its members' folds."""

    data: Encoded
    folds: Sequence[Fold] | Callable[[int], Sequence[Fold]]  # a stream's are made from each shard's length
    validation: Examples | None = None
    period: int | None = None  # as in `Shard`

    @property
    def rows(self) -> int:
        return sum(self.data.lengths)

    @cached_property
    def _counts(self) -> np.ndarray:
        folds = map(self._folds, self.data.lengths)
        return np.array([[(len(fold.training), len(fold.validation)) for fold in own] for own in folds])

    @property
    def sizes(self) -> np.ndarray:
        """(shards, members): how many rows each member trains on."""
        return self._counts[..., 0]

    @property
    def validates(self) -> bool:
        """Whether any row is held out."""
        return bool(self._counts[..., 1].any())

    def without(self, kinds: Sequence[str]) -> "Shards":
        """The same rows, less the features from these kinds of encoder."""
        if not kinds:
            return self
        plan, narrowed = self.data.plan.without(kinds)

        def cut(examples: Examples) -> Examples:
            return replace(examples, rows=narrowed(examples.rows))

        read = (
            [cut(self.data.read(0))].__getitem__
            if len(self.data.lengths) == 1
            else lambda at: cut(self.data.read(at))
        )
        data = replace(self.data, plan=plan, read=read)
        return replace(self, data=data, validation=self.validation and cut(self.validation))

    def _folds(self, length: int) -> Sequence[Fold]:
        return self.folds(length) if callable(self.folds) else self.folds

    def read(self, index: int) -> Shard:
        return Shard(
            self.data.read(index), self._folds(self.data.lengths[index]), self.validation, self.period
        )


def without_leaks(data: Encoded, folds: Sequence[Fold]) -> Shards:
    """Each member gets its own copy of the rows, if some features would otherwise know its held-out targets.

    Rows in time order need none, since their features come from earlier rows alone.
    """
    examples, length = data.read(0), data.lengths[0]
    affordable = length * len(folds) * examples.rows.values_per_row <= _MOST_COPIED_VALUES
    if not (
        data.sample and data.sample.times is None and affordable and any(len(f.validation) for f in folds)
    ):
        return Shards(data, folds)
    masks = [~np.isin(np.arange(length), fold.training) for fold in folds]
    if (rows := rows_by_fold(data.plan, data.sample, examples.rows, masks)) is None:
        return Shards(data, folds)
    again = np.tile(np.arange(length), len(folds))
    weights = None if examples.weights is None else examples.weights[again]
    stacked = replace(examples, rows=rows, targets=examples.targets[again], weights=weights)
    own = [Fold(fold.training + at * length, fold.validation + at * length) for at, fold in enumerate(folds)]
    return Shards(replace(data, read=[stacked].__getitem__), own, period=length)


def as_new_rows(data: Encoded) -> Examples | None:
    """The examples as they are to be judged when held out, if that differs from how they are trained on."""
    if not (texts := data.plan.of_type(TextEncoder)) or not data.plan.inputs.sparse:
        return None
    examples, ends = data.read(0), np.cumsum([each.width for each in texts])
    terms = examples.rows.parts["sparse"]
    parts = [each.as_if_new(terms[:, end - each.width : end]) for each, end in zip(texts, ends, strict=True)]
    return replace(examples, rows=replace(examples.rows, sparse=hstack(parts, format="csr")))


def fingerprint(shards: Shards) -> str:
    """Equal for two runs only if their members see the same rows."""
    digest = hashlib.sha256()
    for index in range(len(shards.sizes)):
        shard = shards.read(index)
        arrays: list[np.ndarray | None] = [
            rows.astype(np.int64) for fold in shard.folds for rows in (fold.training, fold.validation)
        ]
        for examples in filter(None, (shard.examples, shard.validation)):
            rows = examples.rows
            arrays += [rows.numbers, rows.codes, rows.pixels, examples.targets, examples.weights]
            if rows.sparse is not None:
                arrays += [rows.sparse.indptr.astype(np.int64), rows.sparse.indices.astype(np.int32)]
                arrays.append(rows.sparse.data)
        for array in arrays:
            if array is not None:
                digest.update(f"{array.shape}".encode())
                digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
