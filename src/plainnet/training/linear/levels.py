"""A linear model's categories: what an unseen level counts as, and levels that `partial_fit` meets late."""

from dataclasses import dataclass, replace

import numpy as np

from plainnet.columns.table import Table
from plainnet.encoders.one_hot import OneHotEncoder
from plainnet.encoders.plan import Plan


@dataclass(frozen=True)
class Growth:
    """Where an earlier plan's features are in a plan that has more levels."""

    places: np.ndarray  # (earlier features,) increasing
    width: int

    def of(self, values: np.ndarray, before: int = 0, after: int = 0, axis: int = 0) -> np.ndarray:
        """`values` with a 0 for each new feature. So many entries come `before` and `after` the features."""
        gaps = np.diff(self.places, prepend=-1, append=self.width) - 1
        assert values.shape[axis] == before + len(self.places) + after
        return np.insert(values, before + np.repeat(np.arange(len(gaps)), gaps), 0, axis=axis)

    @property
    def new(self) -> np.ndarray:
        """The places of the new features."""
        return np.setdiff1d(np.arange(self.width), self.places)


def with_average_levels(plan: Plan, feature_means: np.ndarray) -> Plan:
    """The plan in which an unseen level counts as the average training row's."""
    for encoder in plan.of_type(OneHotEncoder):
        start = _first_feature(plan)
        plan = _swapped(plan, encoder.with_averages(feature_means[start : start + encoder.width]))
    return plan


def with_late_levels(plan: Plan, table: Table) -> tuple[Plan, Growth]:
    """The plan with every level of these rows, and where its earlier features have gone."""
    width = plan.inputs.numbers + plan.inputs.pixels + plan.inputs.sparse
    places = np.arange(width)
    for encoder in plan.of_type(OneHotEncoder):
        start, (grown, own_places) = _first_feature(plan), encoder.with_levels_of(table)
        added = grown.width - encoder.width
        places = np.concatenate([places[:start], start + own_places, places[start + encoder.width :] + added])
        plan, width = _swapped(plan, grown), width + added
    return plan, Growth(places, width)


def _first_feature(plan: Plan) -> int:
    """The place of the categories' first feature. They lead the sparse ones."""
    return plan.inputs.numbers + plan.inputs.pixels


def _swapped(plan: Plan, encoder: OneHotEncoder) -> Plan:
    encoders = (encoder if isinstance(each, OneHotEncoder) else each for each in plan.encoders)
    return replace(plan, encoders=tuple(encoders))
