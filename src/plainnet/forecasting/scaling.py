"""Between the target's units and a network's.

Every value is taken from a baseline and divided by its window's scale. So one network serves series of any
size, and its weights hold none of their values.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

FARTHEST_JUMP = 30.0  # scales from the baseline: a larger one is too rare to teach a network anything

_FARTHEST_RATIO = 200.0  # likewise, on a log scale
_FARTHEST_INPUT = 1e4  # scales
_LIFT = 0.05  # of the level


def in_scales(values: np.ndarray, scale: np.ndarray, farthest: float = _FARTHEST_INPUT) -> np.ndarray:
    """float32: the values over the scale, and 0 where that is 0, held within ±`farthest`."""
    ratios = np.empty(values.shape, np.float32)
    with np.errstate(over="ignore"):
        np.divide(values, np.where(scale > 0, scale, np.inf), out=ratios, casting="same_kind")
    return np.clip(ratios, -farthest, farthest, out=ratios)


def squashed(distances: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The distances in scales: as they are while small, and growing as their logarithm when large."""
    ratios = in_scales(distances, 4 * scale)
    return np.arcsinh(ratios, out=ratios)


@dataclass(frozen=True)
class Scaling:
    """A baseline and a scale for each row of a table."""

    baselines: np.ndarray  # (rows, outputs) or (rows, 1)
    scales: np.ndarray  # (rows, 1). It is 0 for a series that has been constant, which then stays so

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, baselines=self.baselines[rows], scales=self.scales[rows])

    def as_inputs(self, values: np.ndarray) -> np.ndarray:
        return squashed(values - self.baselines, self.scales)

    def as_targets(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.baselines) / self.scales).clip(-FARTHEST_JUMP, FARTHEST_JUMP)

    def from_outputs(self, outputs: np.ndarray) -> np.ndarray:
        return self.baselines + self.scales * outputs.clip(-FARTHEST_JUMP, FARTHEST_JUMP)


class LogScaling(Scaling):
    """The logarithm of a value over the baseline, in which a promotion that doubles sales is one effect.

    Both are first raised a little, so that 0 has a logarithm. A median is the same on either scale.
    """

    @cached_property
    def _lifts(self) -> np.ndarray:
        return np.where(self.scales > 0, _LIFT * np.maximum(np.abs(self.baselines), self.scales), 1.0)

    def as_inputs(self, values: np.ndarray) -> np.ndarray:
        lifted_baselines = np.maximum(self.baselines, 0) + self._lifts
        return np.log(((np.maximum(values, 0) + self._lifts) / lifted_baselines).astype(np.float32))

    def as_targets(self, values: np.ndarray) -> np.ndarray:
        return self.as_inputs(values)

    def from_outputs(self, outputs: np.ndarray) -> np.ndarray:
        ratios = np.exp(outputs.clip(max=np.log(_FARTHEST_RATIO)))
        values = (self.baselines + self._lifts) * ratios - self._lifts
        return np.where((self.scales > 0) & (self.baselines >= 0), values, self.baselines)
