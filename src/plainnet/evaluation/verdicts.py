"""The rules that call one model better than another, worse, or tied with it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from plainnet.evaluation.estimates import Estimate

# Two seeds of one model do differ a little, and enough rows would show it. So a verdict on fitted models
# passes over a gap of up to this share of the error.
SEED_MARGIN = 0.02


@dataclass(frozen=True)
class Difference:
    """One model's score less another's, on the same rows."""

    gap: Estimate
    direction: int  # 1 if a higher score is better, -1 if a lower one is, and 0 if neither
    others_error: float  # how far the other model's score is from perfect; 0 where that is not known

    @property
    def gain(self) -> float | None:
        """Positive if the model scored better. None if this score cannot rank the two."""
        return None if not self.direction or self.gap.value is None else self.direction * self.gap.value

    @property
    def sure_verdict(self) -> str:
        """It is "tied" unless the whole interval is on one side of 0."""
        if self.gap.low is None or self.gap.high is None:
            return "tied"
        least_gain, most_gain = sorted([self.direction * self.gap.low, self.direction * self.gap.high])
        if least_gain > 0:
            return "better"
        return "worse" if most_gain < 0 else "tied"


# From a metric's name, and a pair's differences in every metric, to the verdict by that metric.
Rule = Callable[[str, Mapping[str, Difference]], str | None]


def by_interval(metric: str, differences: Mapping[str, Difference]) -> str | None:
    """Any gap counts, however small, if it is not the luck of the rows."""
    difference = differences[metric]
    return None if difference.gain is None else difference.sure_verdict


def beyond_seeds(metric: str, differences: Mapping[str, Difference]) -> str | None:
    """A gap counts if it is wider than `SEED_MARGIN`, and is not the luck of the rows.

    A few large errors can leave a wide gap in RMSE unsure. The MAE is less swayed by them, so its interval
    may confirm such a gap. It never decides alone: a model of the median has the lower MAE by design.
    """
    difference = differences[metric]
    if difference.gain is None:
        return None
    if abs(difference.gain) <= SEED_MARGIN * difference.others_error:
        return "tied"
    apparent = "better" if difference.gain > 0 else "worse"
    witnesses = [difference]
    if metric == "rmse" and "mae" in differences:  # a classifier has none, but a user may give it an "rmse"
        witnesses.append(differences["mae"])
    return apparent if any(witness.sure_verdict == apparent for witness in witnesses) else "tied"
