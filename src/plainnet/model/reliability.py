"""How far a classifier's probabilities could be trusted on held-out rows.

It is kept as running totals over bands of probability. A band holds several rows and its edges are round
numbers, so it shows no row's probability or class.
"""

from bisect import bisect
from dataclasses import dataclass

import numpy as np

from plainnet.model.target import SMALLEST_PROBABILITY
from plainnet.support.errors import ensure

FEWEST_ROWS = 20

# A band's edge is one of these probabilities: 0, and then 32 for each unit of log odds from -16 to 16.
_CELLS = 1024
_GRID = np.append(0.0, 1 / (1 + np.exp(-(np.arange(1, _CELLS) - _CELLS / 2) / 32)))
_FEWEST_IN_A_BAND, _MOST_BANDS = 5, 400
_POWERS = np.linspace(0, 1, 5)  # the class weights' effect is sought among these powers of them
_VALUES_FOR_THE_POWER = 200_000
# A network's misses fall about as this power of its training rows. The precision of its answers at a given
# confidence does not change, since it grows surer as it grows better.
_LEARNING_POWER = 1 / 3


@dataclass(frozen=True)
class Curve:
    """A score for each of some thresholds on a probability."""

    edges: np.ndarray  # (bands,) increasing int16, from 0: places in `_GRID`
    scores: np.ndarray  # (bands,) float32

    def __post_init__(self) -> None:
        ensure(
            self.edges.dtype == np.int16
            and self.edges.ndim == 1
            and self.edges.shape == self.scores.shape
            and self.edges.size
            and 0 <= self.edges.min() <= self.edges.max() < _CELLS,
            "The summary of held-out rows is inconsistent.",
        )

    def thresholds_reaching(self, score: float) -> np.ndarray:
        """In increasing order."""
        return _GRID[self.edges[self.scores >= np.float32(score)]]


@dataclass(frozen=True)
class Reliability:
    """The curves are None if too few rows were held out."""

    precision: Curve | None = None  # the share that was right, of the answers with at least that confidence
    coverage: Curve | None = None  # the share of the rows whose true class had at least that probability
    class_factors: np.ndarray | None = None  # (classes,): what class weights multiplied the probabilities by

    def __post_init__(self) -> None:
        factors = self.class_factors
        ensure(
            factors is None or (factors.ndim == 1 and np.isfinite(factors).all() and (factors > 0).all()),
            "The summary of held-out rows is inconsistent.",
        )

    def unweighted(self, predicted: np.ndarray) -> np.ndarray:
        """(rows, classes) probabilities, with the effect of any class weights taken out."""
        if self.class_factors is None:
            return predicted
        scaled = predicted / self.class_factors
        return scaled / scaled.sum(axis=1, keepdims=True)


def fit_reliability(
    predicted: np.ndarray,
    decided: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    class_weights: np.ndarray | None = None,
    more_rows: float = 1.0,
) -> Reliability:
    """From held-out (rows, classes) probabilities, and (rows,) answers, true classes and positive weights.

    `weights` are the user's own, without the `class_weights` that training multiplied them by. The model
    that answers trained on `more_rows` times as many rows as those that made these probabilities.
    """
    factors = None if class_weights is None else _class_factors(predicted, truth, weights, class_weights)
    if len(truth) < FEWEST_ROWS:
        return Reliability(class_factors=factors)
    chances, rows = Reliability(class_factors=factors).unweighted(predicted), np.arange(len(truth))
    weights = weights / weights.mean()
    # Both scores count one more row as a miss, as conformal prediction does, so that few rows promise less.
    edges, (answered, right) = _totals_above(chances[rows, decided], weights, weights * (decided == truth))
    precision = Curve(edges, (right / (answered + 1)).astype(np.float32))
    edges, (covered,) = _totals_above(chances[rows, truth], weights)
    missed = (len(truth) + 1 - covered) / more_rows**_LEARNING_POWER
    coverage = Curve(edges, (covered / (covered + missed)).astype(np.float32))
    return Reliability(precision, coverage, factors)


def _class_factors(
    predicted: np.ndarray, truth: np.ndarray, weights: np.ndarray, class_weights: np.ndarray
) -> np.ndarray:
    """(classes,). In theory they are the class weights, but a network that fits its rows heeds those less."""
    in_theory = np.where(class_weights > 0, class_weights, 1.0)
    if len(truth) < FEWEST_ROWS:
        return in_theory
    some = slice(0, None, 1 + predicted.size // _VALUES_FOR_THE_POWER)
    predicted, truth, weights = predicted[some], truth[some], weights[some]

    def log_loss(factors: np.ndarray) -> float:
        chances = Reliability(class_factors=factors).unweighted(predicted)[np.arange(len(truth)), truth]
        return float(-weights @ np.log(chances.clip(min=SMALLEST_PROBABILITY)))

    return min((in_theory**power for power in _POWERS), key=log_loss)


def _totals_above(chances: np.ndarray, *amounts: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The edges of bands of these (rows,) probabilities, and each amount's sum from every edge upwards."""
    cells = np.searchsorted(_GRID, chances, "right") - 1
    edges = _band_edges(np.bincount(cells, minlength=_CELLS))
    return edges, [np.bincount(cells, amount, _CELLS)[::-1].cumsum()[::-1][edges] for amount in amounts]


def _band_edges(counts: np.ndarray) -> np.ndarray:
    """From the rows in each cell of the grid. Rounder edges are tried first, so none marks where a row is."""
    below, edges = [0, *counts.cumsum().tolist()], [0, _CELLS]
    rows, step = below[-1], _CELLS // 2
    while step:
        for edge in range(step, _CELLS, 2 * step):
            place = bisect(edges, edge)
            smaller_band = min(below[edge] - below[edges[place - 1]], below[edges[place]] - below[edge])
            nearby = below[edge + step] - below[edge - step]
            # Bands are finer near the ends, where a precision or a coverage close to 1 is decided.
            from_an_end = min(below[edge], rows - below[edge])
            fewest = max(_FEWEST_IN_A_BAND, min(rows / _MOST_BANDS, from_an_end / 10))
            if min(smaller_band, nearby) >= fewest:
                edges.insert(place, edge)
        step //= 2
    return np.array(edges[:-1], np.int16)
