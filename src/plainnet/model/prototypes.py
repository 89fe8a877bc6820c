"""Where the training rows lay among a model's vectors, as the centres of small clusters of them."""

import heapq
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from plainnet.support.errors import ensure

FEWEST_IN_A_CLUSTER = 10  # different rows, so that no centre is a row
_STEPS_A_DEVIATION = 4  # centres are rounded so coarsely that ten times one tells nothing of its tenth row
_DOUBT_POWER = 1 / 15  # of the odds against the likeliest class, which multiply the distance
_LEAST_DOUBT = 1e-6
_ROWS_FOR_THE_SCALE, _ROWS_A_BLOCK = 500, 2048
_LARGEST = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class Prototypes:
    origin: np.ndarray  # (width,) float32
    step: float
    centres: np.ndarray  # (clusters, width) float16: whole steps from the origin
    usual: float = 1.0  # the training rows' mean remoteness, before it is divided by this

    def __post_init__(self) -> None:
        ensure(
            self.centres.ndim == 2
            and self.centres.size
            and self.origin.shape == self.centres.shape[1:]
            and np.isfinite(self.origin).all()
            and np.isfinite(self.centres).all()
            and self.step > 0
            and self.usual > 0,
            "The summary of the training rows is inconsistent.",
        )

    def remoteness(self, vectors: np.ndarray, probabilities: np.ndarray | None) -> np.ndarray:
        """(rows,): the distance of (rows, width) vectors from the nearest centre; about 1 for a usual row.

        A row of a new class often lies between known ones, so doubt in any (rows, classes) adds to it.
        """
        centres, squares = self.centres.astype(np.float64), np.empty(len(vectors))
        lengths = np.square(centres).sum(axis=1)
        for start in range(0, len(vectors), _ROWS_A_BLOCK):
            rows = slice(start, start + _ROWS_A_BLOCK)
            points = (vectors[rows].astype(np.float64) - self.origin) / self.step
            squares[rows] = (lengths - 2 * points @ centres.T).min(axis=1) + np.square(points).sum(axis=1)
        distances = np.sqrt(squares.clip(min=0)) / self.usual
        if probabilities is None:
            return distances
        top = probabilities.max(axis=1)
        return distances * ((1 - top).clip(min=_LEAST_DOUBT) / top) ** _DOUBT_POWER


def fit_prototypes(vectors: np.ndarray, probabilities: np.ndarray | None, most: int) -> Prototypes | None:
    """About `most` centres for training rows' (rows, width) vectors, or None if there are none.

    Given a classifier's (rows, classes) probabilities, each likeliest class has centres of its own.
    """
    # Copies of a row count once. A product with arbitrary numbers tells rows apart faster than a sort would.
    marks = (vectors * np.sqrt(np.arange(2, vectors.shape[1] + 2))).sum(axis=1)
    distinct = np.unique(marks, return_index=True)[1]
    if not len(distinct):
        return None
    points = vectors[distinct].astype(np.float32, copy=False)
    probabilities = None if probabilities is None else probabilities[distinct]
    classes = np.zeros(len(points), np.int64) if probabilities is None else probabilities.argmax(axis=1)
    by_class = [points[classes == number] for number in np.unique(classes)]
    large_enough = [part for part in by_class if len(part) >= FEWEST_IN_A_CLUSTER]
    clusters = _clusters(large_enough or [points], most)  # the mean of all is known from the columns' anyway

    origin, centres = points.mean(axis=0), np.array([cluster.mean for cluster in clusters])
    deviation = np.median([cluster.spread / cluster.points.size for cluster in clusters]) ** 0.5
    step = float(deviation / _STEPS_A_DEVIATION) or 1.0
    steps = ((centres - origin) / step).round().clip(-_LARGEST, _LARGEST).astype(np.float16)
    unscaled, some = Prototypes(origin, step, steps), slice(0, None, 1 + len(points) // _ROWS_FOR_THE_SCALE)
    remoteness = unscaled.remoteness(points[some], None if probabilities is None else probabilities[some])
    usual = remoteness.clip(max=np.quantile(remoteness, 0.95)).mean()  # which an outlier cannot set
    return replace(unscaled, usual=float(usual) or 1.0)


class _Cluster:
    def __init__(self, points: np.ndarray) -> None:
        self.points, self.mean = points, points.sum(axis=0) / len(points)
        self.centred = points - self.mean
        self.spread = float(np.square(self.centred, dtype=np.float64).sum())

    def halves(self) -> list["_Cluster"]:
        """Cut through the mean, across about the direction in which the points vary most."""
        centred = self.centred / (np.abs(self.centred).max() or 1)
        direction = centred[np.square(centred).sum(axis=1).argmax()]
        for _ in range(2):  # the power method
            direction = centred @ direction @ centred
        places = centred @ direction
        cut = min(max(np.count_nonzero(places < 0), FEWEST_IN_A_CLUSTER), len(places) - FEWEST_IN_A_CLUSTER)
        ordered = self.points.take(places.argsort(), axis=0)
        return [_Cluster(ordered[:cut]), _Cluster(ordered[cut:])]


def _clusters(parts: list[np.ndarray], most: int) -> list[_Cluster]:
    """Halve the most spread of these sets of points, until there are `most` or all are too small."""
    numbers, small = count(), list[_Cluster]()
    widest_first = sorted((-part.spread, next(numbers), part) for part in map(_Cluster, parts))
    while widest_first and len(widest_first) + len(small) < most:
        cluster = heapq.heappop(widest_first)[2]
        if len(cluster.points) < 2 * FEWEST_IN_A_CLUSTER:
            small.append(cluster)
            continue
        for half in cluster.halves():
            heapq.heappush(widest_first, (-half.spread, next(numbers), half))
    return small + [cluster for _, _, cluster in widest_first]
