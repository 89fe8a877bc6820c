"""The sums behind category statistics: for each level, the weight and the targets of its rows so far.

A training row's statistics come from the rows of earlier turns: those before it in time or else, as in
CatBoost, in a random order. Leaving out only its own fold is not enough: an embedding can learn a level's
total, and that total less the other folds' is the row's own target.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from plainnet.encoders.blur import Blur
from plainnet.encoders.outcomes import Outcomes, OutcomeSource

KEY_BASE = 1 << 20  # more than any code

_MOST_AVERAGED_OUTPUTS = 4  # with more, only counts are kept
_PRIOR_ROWS = 3  # a level's mean is drawn toward the overall mean as if by this many rows
_STREAM_TURNS = 64  # a stream's turns are merged into so many, so that its sums do not grow with its rows


def crossing_keys(codes: np.ndarray, crossings: np.ndarray) -> np.ndarray:
    """(rows, crossings) int64: the crossing's number and its two codes, as digits in base `KEY_BASE`."""
    high = np.arange(len(crossings)) * KEY_BASE + codes[:, crossings[:, 0]]
    return high * KEY_BASE + codes[:, crossings[:, 1]]


class _Places(NamedTuple):
    """For each of some rows: where its level's cells start, where its own turn's is, and where they end."""

    start: np.ndarray
    turn: np.ndarray
    end: np.ndarray


class _Ledger:
    """One crossing's sums, in a cell for each level and turn. A cell's number is level × turns + turn."""

    def __init__(self, turns: int) -> None:
        self._turns = turns
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []  # each: cells, and (summands, cells) sums

    def add(self, levels: np.ndarray, turns: np.ndarray, summands: np.ndarray) -> None:
        """`summands` is (summands, rows)."""
        self._parts.append((levels * self._turns + turns, summands))
        waiting = sum(len(cells) for cells, _ in self._parts[1:])
        if waiting >= len(self._parts[0][0]):  # so that each row is sorted only a few times
            self._merge()

    def _merge(self) -> np.ndarray:
        """Add up the entries of each cell. Returns each entry's cell."""
        cells, cell_of_entry = np.unique(
            np.concatenate([cells for cells, _ in self._parts]), return_inverse=True
        )
        entries = self._parts[0][1] if len(self._parts) == 1 else np.hstack([sums for _, sums in self._parts])
        self._parts = [(cells, np.array([np.bincount(cell_of_entry, summand) for summand in entries]))]
        return cell_of_entry

    def close(self) -> np.ndarray:
        """Call it after the last `add`. If there was only one, it returns the cell of each of those rows."""
        cell_of_entry = self._merge()
        self._cells, sums = self._parts.pop()
        self._running = np.zeros((len(self._cells) + 1, len(sums)))
        self._running[1:] = np.cumsum(sums, axis=1).T
        levels = self._cells // self._turns
        self._level_starts = np.append(np.flatnonzero(np.diff(levels, prepend=-1)), len(levels))
        self.levels = levels[self._level_starts[:-1]]  # that any row had, in order
        return cell_of_entry

    def places_of_cells(self, cells: np.ndarray) -> _Places:
        """For rows that are known to be in these cells."""
        level_of_cell = np.repeat(np.arange(len(self.levels)), np.diff(self._level_starts))
        levels = level_of_cell[cells]
        return _Places(self._level_starts[levels], cells, self._level_starts[levels + 1])

    def places(self, levels: np.ndarray, turns: np.ndarray) -> _Places:
        """For any rows. A level that is not in the ledger has no cells."""
        start = self._level_starts[np.searchsorted(self.levels, levels)]
        end = self._level_starts[np.searchsorted(self.levels, levels, "right")]
        return _Places(start, np.searchsorted(self._cells, levels * self._turns + turns), end)

    def between(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """(rows, summands): the sums over each row's stretch of cells."""
        return self._running.take(end, axis=0) - self._running.take(start, axis=0)

    def totals(self) -> np.ndarray:
        """(levels, summands)."""
        return self.between(self._level_starts[:-1], self._level_starts[1:])


class Ledgers:
    """Every crossing's ledger, from one pass over the training rows."""

    def __init__(
        self,
        source: OutcomeSource,
        keys_of: Callable[[np.ndarray], np.ndarray],
        by_member: bool = False,
        blurred: bool = False,
    ) -> None:
        """`keys_of` turns codes into (rows, crossings) keys: a crossing's number × `KEY_BASE`², plus a level.

        With `by_member`, it also keeps each member's sums over the rows that it trains on.
        """
        sample = source.sample
        self._keys_of, self._by_member = keys_of, by_member
        crossings = keys_of(sample.codes[:1]).shape[1]
        self._weight_unit = sample.weights.mean()  # which must not matter
        weights = sample.weights / self._weight_unit
        self._means = np.array([np.average(column, weights=weights) for column in _averaged_targets(sample)])
        self._blur = Blur(_averaged_targets(sample) - self._means[:, None], weights) if blurred else None
        self._turn_starts = np.unique(sample.turns)
        if len(sample.turns) < source.rows:
            self._turn_starts = self._turn_starts[:: -(-len(self._turn_starts) // _STREAM_TURNS)]

        self._ledgers, sample_is_all = [_Ledger(len(self._turn_starts)) for _ in range(crossings)], False
        for chunk in source.chunks:
            turns, summands = self._turns(chunk), self._summands(chunk)
            for ledger, levels in zip(self._ledgers, self._levels(chunk), strict=True):
                ledger.add(levels, turns, summands)
            sample_is_all = chunk is sample
        cells = [ledger.close() for ledger in self._ledgers]
        if sample_is_all:  # so their cells need no search
            self._sample_places = list(map(_Ledger.places_of_cells, self._ledgers, cells))
        else:
            self._sample_places = list(self._search(sample))
        self._sample = sample

        # Each statistic is standardised by what the sample's rows see in training.
        self._factors, self._centers = np.empty((2, crossings, self._width))
        for number, (ledger, places) in enumerate(zip(self._ledgers, self._sample_places, strict=True)):
            seen = _statistics(ledger.between(places.start, places.turn)[:, : self._width])
            spread = seen.std(axis=0)
            self._factors[number] = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-6)
            self._centers[number] = seen.mean(axis=0) * self._factors[number]

    def _search(self, rows: Outcomes) -> Iterator[_Places]:
        """The rows' places in each ledger."""
        turns = self._turns(rows)
        return (
            ledger.places(levels, turns)
            for ledger, levels in zip(self._ledgers, self._levels(rows), strict=True)
        )

    @property
    def _width(self) -> int:
        """The statistics of one crossing: a count, and a mean for each averaged target."""
        return 1 + len(self._means)

    def _levels(self, rows: Outcomes) -> np.ndarray:
        """(crossings, rows): the keys without their crossing's number."""
        return self._keys_of(rows.codes).T % KEY_BASE**2

    def _turns(self, rows: Outcomes) -> np.ndarray:
        return np.maximum(np.searchsorted(self._turn_starts, rows.turns, "right") - 1, 0)

    def _summands(self, rows: Outcomes) -> np.ndarray:
        """(versions × width, rows): each row's weight, and its weighted deviations from the mean targets."""
        deviations, weights = _averaged_targets(rows) - self._means[:, None], rows.weights / self._weight_unit
        if self._blur:
            deviations, weights = self._blur(rows, deviations, weights)
        summands = np.vstack([weights, weights * deviations])
        if not self._by_member:
            return summands
        return np.vstack([summands, *(summands * ~held_out for held_out in rows.held_out)])

    def final_statistics(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`CrossingStatistics`' keys, values and center, from all the rows."""
        keys, values = [], []
        for number, ledger in enumerate(self._ledgers):
            keys.append(number * KEY_BASE**2 + ledger.levels)
            values.append(_statistics(ledger.totals()[:, : self._width]) * self._factors[number])
        table = np.concatenate([*values, np.zeros((1, self._width))], dtype=np.float32)
        table += 0  # which turns -0 into 0: under a factor of 0, the sign would still tell the target's
        return np.concatenate(keys), table, self._centers.astype(np.float32)

    def training_features(self, rows: Outcomes) -> np.ndarray:
        """See `TrainingFeatures`. A row that a member holds out sees all that member's training rows."""
        length, versions = len(rows.turns), 1 + self._by_member * len(rows.held_out)
        features = np.empty((versions, len(self._ledgers), self._width, length), np.float32)
        all_places = self._sample_places if rows is self._sample else self._search(rows)
        held_out = [np.flatnonzero(marks) for marks in rows.held_out[: versions - 1]]
        for number, (ledger, places) in enumerate(zip(self._ledgers, all_places, strict=True)):
            sums = ledger.between(places.start, places.turn).reshape(length, versions, self._width)
            for version, unseen in enumerate(held_out, 1):
                totals = ledger.between(places.start[unseen], places.end[unseen])
                sums[unseen, version] = totals.reshape(-1, versions, self._width)[:, version]
            for version in range(versions):
                statistics = _statistics(sums[:, version]).T
                features[version, number] = (
                    statistics * self._factors[number, :, None] - self._centers[number, :, None]
                )
        return np.ascontiguousarray(features.reshape(versions, -1, length).transpose(0, 2, 1))


def _averaged_targets(rows: Outcomes) -> np.ndarray:
    """(outputs, rows), or no outputs if they are too many."""
    outputs = rows.targets.shape[1]
    return rows.targets[:, : outputs if outputs <= _MOST_AVERAGED_OUTPUTS else 0].toarray().T


def _statistics(sums: np.ndarray) -> np.ndarray:
    """From (rows, width) sums to the log of the count, and each target's shrunken mean."""
    counts = np.maximum(sums[:, 0], 0)
    return np.array([np.log1p(counts), *(total / (counts + _PRIOR_ROWS) for total in sums.T[1:])]).T
