"""The sums behind category statistics: for each level, the weight and the targets of its rows so far.

A training row's statistics come from the rows of earlier turns: those before it in time or else, as in
CatBoost, in a random order. Leaving out only its own fold is not enough: an embedding can learn a level's
total, and that total less the other folds' is the row's own target.
"""

import numpy as np

from plainnet.encoders.outcomes import Outcomes, OutcomeSource

KEY_BASE = 1 << 20  # more than any code

_MOST_AVERAGED_OUTPUTS = 4  # with more, only counts are kept
_PRIOR_ROWS = 3  # a level's mean is drawn toward the overall mean as if by this many rows
_STREAM_TURNS = 64  # a stream's turns are merged into so many, so that its sums do not grow with its rows


def crossing_keys(codes: np.ndarray, crossings: np.ndarray) -> np.ndarray:
    """(rows, crossings) int64: the crossing's number and its two codes, as digits in base `KEY_BASE`."""
    high = np.arange(len(crossings)) * KEY_BASE + codes[:, crossings[:, 0]]
    return high * KEY_BASE + codes[:, crossings[:, 1]]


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

    def _merge(self) -> None:
        cells, cell_of_entry = np.unique(
            np.concatenate([cells for cells, _ in self._parts]), return_inverse=True
        )
        entries = np.hstack([sums for _, sums in self._parts])
        self._parts = [(cells, np.array([np.bincount(cell_of_entry, summand) for summand in entries]))]

    def close(self) -> None:
        """Call it after the last `add`, and before anything is read."""
        self._merge()
        self._cells, sums = self._parts.pop()
        self._running = np.hstack([np.zeros((len(sums), 1)), np.cumsum(sums, axis=1)])

    def before(self, levels: np.ndarray, turns: np.ndarray | int) -> np.ndarray:
        """(summands, rows): the sums over each row's level, in the turns before its own."""
        # Searching in order is several times as fast, and many rows ask for the same cell.
        order = np.argsort(wanted := levels * self._turns + turns)
        first, last = np.empty((2, len(levels)), np.int64)
        first[order] = np.searchsorted(self._cells, levels[order] * self._turns)
        last[order] = np.searchsorted(self._cells, wanted[order])
        return self._running[:, last] - self._running[:, first]

    def levels(self) -> np.ndarray:
        """Those that any row had, in order."""
        levels = self._cells // self._turns
        return levels[np.diff(levels, prepend=-1) > 0]


class Ledgers:
    """Every crossing's ledger, from one pass over the training rows."""

    def __init__(self, source: OutcomeSource, crossings: np.ndarray, by_member: bool = False) -> None:
        """With `by_member`, it also keeps each member's sums over the rows that it trains on."""
        sample = source.sample
        self._crossings, self._by_member = crossings, by_member
        self._weight_unit = sample.weights.mean()  # which must not matter
        weights = sample.weights / self._weight_unit
        self._means = np.array([np.average(column, weights=weights) for column in _averaged_targets(sample)])
        self._turn_starts = np.unique(sample.turns)
        if len(sample.turns) < source.rows:
            self._turn_starts = self._turn_starts[:: -(-len(self._turn_starts) // _STREAM_TURNS)]
        self._end = len(self._turn_starts)  # a turn after every row's

        self._ledgers = [_Ledger(self._end) for _ in crossings]
        for chunk in source.chunks:
            turns, summands = self._turns(chunk), self._summands(chunk)
            for ledger, levels in zip(self._ledgers, self._levels(chunk), strict=True):
                ledger.add(levels, turns, summands)

        # Each statistic is standardised by what the sample's rows see in training.
        self._factors, self._centers = np.empty((2, len(crossings), self._width))
        turns = self._turns(sample)
        for number, (ledger, levels) in enumerate(zip(self._ledgers, self._levels(sample), strict=True)):
            ledger.close()
            seen = _statistics(ledger.before(levels, turns)[: self._width])
            spread = seen.std(axis=0)
            self._factors[number] = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-6)
            self._centers[number] = seen.mean(axis=0) * self._factors[number]

    @property
    def _width(self) -> int:
        """The statistics of one crossing: a count, and a mean for each averaged target."""
        return 1 + len(self._means)

    def _levels(self, rows: Outcomes) -> np.ndarray:
        """(crossings, rows): the keys without their crossing's number."""
        return crossing_keys(rows.codes, self._crossings).T % KEY_BASE**2

    def _turns(self, rows: Outcomes) -> np.ndarray:
        return np.maximum(np.searchsorted(self._turn_starts, rows.turns, "right") - 1, 0)

    def _summands(self, rows: Outcomes) -> np.ndarray:
        """(versions × width, rows): each row's weight, and its weighted deviations from the mean targets."""
        weights = rows.weights / self._weight_unit
        summands = np.vstack([weights, weights * (_averaged_targets(rows) - self._means[:, None])])
        if not self._by_member:
            return summands
        return np.vstack([summands, *(summands * ~held_out for held_out in rows.held_out)])

    def final_statistics(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`StatisticsEncoder`'s keys, values and center, from all the rows."""
        keys, values = [], []
        for number, ledger in enumerate(self._ledgers):
            levels = ledger.levels()
            keys.append(number * KEY_BASE**2 + levels)
            values.append(
                _statistics(ledger.before(levels, self._end)[: self._width]) * self._factors[number]
            )
        table = np.concatenate([*values, np.zeros((1, self._width))], dtype=np.float32)
        return np.concatenate(keys), table, self._centers.astype(np.float32)

    def training_features(self, rows: Outcomes) -> np.ndarray:
        """See `TrainingFeatures`. A row that a member holds out sees all that member's training rows."""
        turns, versions = self._turns(rows), 1 + self._by_member * len(rows.held_out)
        features = np.empty((versions, len(turns), len(self._ledgers), self._width), np.float32)
        for number, (ledger, levels) in enumerate(zip(self._ledgers, self._levels(rows), strict=True)):
            sums = ledger.before(levels, turns).reshape(versions, self._width, -1)
            if self._by_member:
                totals = ledger.before(levels, self._end).reshape(sums.shape)
                sums[1:] = np.where(rows.held_out[:, None], totals[1:], sums[1:])
            for version, own_sums in enumerate(sums):
                features[version, :, number] = (
                    _statistics(own_sums) * self._factors[number] - self._centers[number]
                )
        return features.reshape(versions, len(turns), -1)


def _averaged_targets(rows: Outcomes) -> np.ndarray:
    """(outputs, rows), or no outputs if they are too many."""
    outputs = rows.targets.shape[1]
    return rows.targets[:, : outputs if outputs <= _MOST_AVERAGED_OUTPUTS else 0].toarray().T


def _statistics(sums: np.ndarray) -> np.ndarray:
    """From (width, rows) sums to (rows, width): the log of the count, and each target's shrunken mean."""
    counts = np.maximum(sums[0], 0)
    return np.column_stack([np.log1p(counts), *(total / (counts + _PRIOR_ROWS) for total in sums[1:])])
