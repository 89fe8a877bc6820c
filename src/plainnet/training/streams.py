"""Training data that is too large to hold: a plan from its sample, then its rows as shards on disk."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from plainnet.columns.schema import Schema
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.splits import spread_folds
from plainnet.encoders.categories import fit_categories
from plainnet.encoders.plan import Encodings, FeaturePlan, fit_plan
from plainnet.encoders.rows import Rows
from plainnet.model.target import Target
from plainnet.training.shards import Shard
from plainnet.training.spool import Spool

_SHARD_BYTES = 32 * 2**20
_MOST_SMALL_SHARDS = 256  # however small the user's chunks
_FEWEST_SHARD_ROWS = 100


@dataclass(frozen=True)
class Stream:
    schema: Schema
    sample: Dataset  # drawn evenly from the whole input, with a row of every class
    levels: Mapping[str, pl.Series]  # all the values of each category column that has few enough to list
    rows: int  # about as many as `chunks` gives
    chunks: Callable[[], Iterator[Dataset]]
    chunk_rows: int | None = None  # the user's choice


def plan_stream(stream: Stream, encodings: Encodings) -> FeaturePlan:
    plan, _ = fit_plan(stream.schema, stream.sample.table, encodings)
    categories = tuple(
        fit_categories(stream.levels[name], 1) if name in stream.levels else sampled
        for name, sampled in zip(stream.schema.names("category"), plan.categories, strict=True)
    )
    return replace(plan, categories=categories)


@dataclass(frozen=True)
class Encoded:
    spool: Spool
    class_counts: np.ndarray  # (classes,); zeros for other targets

    @property
    def shards(self) -> list[int]:
        return np.flatnonzero(self.spool.lengths).tolist()


def encode_stream(stream: Stream, plan: FeaturePlan, target: Target, seed: int) -> Encoded:
    """One pass over the input. The caller closes the spool."""
    dtype = np.float64 if plan.encodings.numeric == "raw" else np.float32
    few = plan.encode(stream.sample.table.take(np.arange(min(1000, stream.sample.table.length))))
    shard_rows = _SHARD_BYTES // _row_bytes(few, target)
    if stream.chunk_rows:
        shard_rows = min(shard_rows, max(stream.chunk_rows, stream.rows // _MOST_SMALL_SHARDS))
    spool = Spool(-(-stream.rows // max(shard_rows, _FEWEST_SHARD_ROWS)), seed)
    counts = np.zeros(len(target.labels), np.int64)
    try:
        for chunk in stream.chunks():
            targets = target.encode(chunk.y.values)
            spool.add(plan.encode(chunk.table), targets.astype(dtype))
            if target.task in ("binary", "multiclass"):
                counts += np.bincount(targets[:, 0].astype(np.int64), minlength=len(counts))
    except BaseException:
        spool.close()
        raise
    return Encoded(spool, counts)


def _row_bytes(rows: Rows, target: Target) -> int:
    """With room for what is worked out for each row: its places in the folds, or its classes' chances."""
    dense = sum(part.nbytes for part in (rows.numbers, rows.codes) if part is not None)
    sparse = 0 if rows.sparse is None else rows.sparse.nnz * 12
    return (dense + sparse) // rows.length + 64 + 8 * target.outputs


class OnDisk:
    """See `Shards`. With `balanced`, every class gets the same total weight."""

    def __init__(
        self, encoded: Encoded, target: Target, members: int, fraction: float, balanced: bool
    ) -> None:
        self._spool, self._shards, self._units = encoded.spool, encoded.shards, target.scale
        self._members, self._fraction = members, fraction
        self.rows = int(self._spool.lengths.sum())
        counts = encoded.class_counts
        self._class_weights = (counts.mean() / counts.clip(1)).astype(np.float32) if balanced else None
        lengths = self._spool.lengths[self._shards]
        self.sizes = np.array(
            [[len(fold.training) for fold in spread_folds(length, members, fraction)] for length in lengths]
        )
        self.validates = bool((self.sizes < lengths[:, None]).any())

    def read(self, index: int) -> Shard:
        examples, weights = self._spool.read(self._shards[index]), None
        if self._class_weights is not None:
            weights = self._class_weights[examples.targets[:, 0].astype(np.int64)]
        folds = spread_folds(examples.rows.length, self._members, self._fraction)
        return Shard(replace(examples, weights=weights, target_units=self._units), folds)
