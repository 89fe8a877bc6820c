"""Whether a classifier's probabilities can be taken at their word."""

from dataclasses import dataclass

import numpy as np

from plainnet.evaluation.scored import Scored

_BINS, _ROWS_A_BIN = 10, 20
_NOTABLE = 0.03  # a gap between what is stated and what comes true


@dataclass(frozen=True)
class Confidence:
    stated: np.ndarray  # (bins,): the mean probability in each group of equal size
    happened: np.ndarray
    sure: float  # the mean probability of the likelier answer
    right: float  # how often that answer was right
    noise: float  # the standard error of their difference

    @property
    def excess(self) -> float:
        """How much too sure it is, or if negative too unsure; 0 if chance explains it or it is slight."""
        gap = self.sure - self.right
        return gap if abs(gap) > max(_NOTABLE, 2.5 * self.noise) else 0.0

    @property
    def sentence(self) -> str:
        verdict = (
            "are too confident"
            if self.excess > 0
            else "are too timid"
            if self.excess
            else "are about as confident as they should be"
        )
        return (
            f"Its probabilities {verdict}: on average it is {self.sure:.0%} sure, "
            f"and it is right {self.right:.0%} of the time."
        )


def measure_confidence(scored: Scored) -> Confidence:
    predicted, actual = scored.predicted, scored.actual
    if scored.target.is_multiclass:
        stated, happened = sure, right = predicted.max(axis=1), predicted.argmax(axis=1) == scored.truth
    else:
        marks = np.s_[:, scored.sought] if scored.target.is_binary else scored.known
        stated, happened = predicted[marks], actual[marks]
        sure, right = np.maximum(stated, 1 - stated), (stated > 0.5) == happened
    groups = np.array_split(np.argsort(stated), np.clip(len(stated) // _ROWS_A_BIN, 1, _BINS))
    means = (np.array([values[group].mean() for group in groups]) for values in (stated, happened))
    noise = max(np.std(sure - right), np.sqrt(np.mean(sure * (1 - sure)))) / np.sqrt(len(sure))
    return Confidence(next(means), next(means), float(sure.mean()), float(right.mean()), float(noise))
