"""How a plan grows by what a later chunk is the first to show: a gap, a level, or a column that varies."""

from dataclasses import dataclass, replace

import numpy as np

from plainnet.columns.categories import count_levels
from plainnet.columns.table import Table
from plainnet.encoders.categories import CategoryEncoder, followed_by_new
from plainnet.encoders.gaps import GapEncoder, count_gaps
from plainnet.encoders.numbers import NumberEncoder
from plainnet.encoders.one_hot import OneHotEncoder
from plainnet.encoders.plan import Plan
from plainnet.encoders.statistics import CrossingStatistics


@dataclass(frozen=True)
class Growth:
    """Where some earlier features, or codes, are among the present ones."""

    places: np.ndarray  # (earlier ones,) increasing
    width: int

    @classmethod
    def none(cls, width: int) -> "Growth":
        return cls(np.arange(width), width)

    def then(self, other: "Growth") -> "Growth":
        """That of these features, followed by the other's."""
        return Growth(np.append(self.places, self.width + other.places), self.width + other.width)

    def of(self, values: np.ndarray, before: int = 0, after: int = 0, axis: int = 0) -> np.ndarray:
        """`values` with a 0 for each new feature. So many entries come `before` and `after` the features."""
        gaps = np.diff(self.places, prepend=-1, append=self.width) - 1
        assert values.shape[axis] == before + len(self.places) + after
        return np.insert(values, before + np.repeat(np.arange(len(gaps)), gaps), 0, axis=axis)

    @property
    def new(self) -> np.ndarray:
        """The places of the new features."""
        return np.setdiff1d(np.arange(self.width), self.places)


@dataclass(frozen=True)
class GrownPlan:
    """A plan that has seen more rows, and how each part of `Rows` differs from what it was."""

    plan: Plan
    numbers: Growth
    codes: tuple[Growth, ...]  # for each column of codes
    sparse: Growth
    rescaled: np.ndarray  # the places of the numbers that were always 0, and now vary

    @classmethod
    def of(cls, plan: Plan, table: Table) -> "GrownPlan":
        plan, numbers = _with_gaps(plan, table)
        plan, rescaled = _with_scales(plan, table)
        plan, codes = _with_embedded_levels(plan, table)
        plan, sparse = _with_one_hot_levels(plan, table)
        return cls(plan, numbers, codes, sparse, rescaled)

    @property
    def features(self) -> Growth:
        """Of a linear model's features."""
        return self.numbers.then(Growth.none(self.plan.inputs.pixels)).then(self.sparse)


def _with_gaps(plan: Plan, table: Table) -> tuple[Plan, Growth]:
    """With a flag for each number or date that has a gap."""
    encoders = plan.of_type(GapEncoder)
    flagged = {name for encoder in encoders for name in encoder.columns}
    read = [name for encoder in plan.of_type(NumberEncoder) for name in encoder.columns]
    added = set(count_gaps(table)).intersection(read) - flagged
    if not added:
        return plan, Growth.none(plan.inputs.numbers)
    wanted = flagged | added
    for encoder in plan.of_type(NumberEncoder):
        with_gaps = tuple(at for at, feature in enumerate(encoder.features()) if feature.column in wanted)
        plan = plan.with_encoder(
            encoder, replace(encoder, scaler=replace(encoder.scaler, with_gaps=with_gaps))
        )
    flags = GapEncoder(tuple(name for name in read if name in wanted))
    others = (encoder for encoder in plan.encoders if not isinstance(encoder, GapEncoder))
    grown = replace(plan, encoders=tuple(sorted([*others, flags], key=lambda encoder: encoder.position)))
    new = {feature for feature in flags.features() if feature.column in added}
    is_earlier = [feature not in new for feature in grown.features("numbers")]
    return grown, Growth(np.flatnonzero(is_earlier), len(is_earlier))


def _with_scales(plan: Plan, table: Table) -> tuple[Plan, np.ndarray]:
    """With a scale for each number that has had only one value until now, and the places of those."""
    rescaled = set()
    for encoder in plan.of_type(NumberEncoder):
        if encoder.scaler.factor.all():
            continue
        scaler = encoder.scaler.with_scales_from(encoder.unscaled(table))
        if len(changed := np.flatnonzero(scaler.factor != encoder.scaler.factor)):
            features = encoder.features()
            rescaled |= {features[at] for at in changed}
            plan = plan.with_encoder(encoder, replace(encoder, scaler=scaler))
    features = plan.features("numbers") if rescaled else []
    return plan, np.flatnonzero([feature in rescaled for feature in features])


def _with_embedded_levels(plan: Plan, table: Table) -> tuple[Plan, tuple[Growth, ...]]:
    growths = [Growth.none(count) for count in plan.inputs.levels]
    embedded = [encoder for encoder in plan.of_type(CategoryEncoder) if encoder.part == "codes"]
    if not embedded:
        return plan, tuple(growths)
    (encoder,) = embedded  # whose codes come first
    # A series' key is made of its codes, in a base that cannot grow. A new one counts as any other series.
    of_series = (derived for derived in plan.stages[1] if not isinstance(derived, CrossingStatistics))
    fixed, levels = {name for derived in of_series for name in derived.columns}, list(encoder.levels)
    for at, (name, old) in enumerate(zip(encoder.columns, encoder.levels, strict=True)):
        if name not in fixed:
            levels[at] = new = followed_by_new(old, count_levels(table.column(name)))
            growths[at] = Growth(np.arange(old.codes), new.codes)
            if old.has_gaps:
                growths[at].places[old.gap_code] = new.gap_code
    if tuple(levels) == encoder.levels:
        return plan, tuple(growths)
    new_codes, counts = [growth.places for growth in growths], [growth.width for growth in growths]
    for statistics in plan.of_type(CrossingStatistics):
        plan = plan.with_encoder(statistics, statistics.recoded(new_codes, counts))
    return plan.with_encoder(encoder, replace(encoder, levels=tuple(levels))), tuple(growths)


def _with_one_hot_levels(plan: Plan, table: Table) -> tuple[Plan, Growth]:
    for encoder in plan.of_type(OneHotEncoder):  # there is at most one, and it leads the sparse features
        grown, places = encoder.with_levels_of(table)
        if grown.levels == encoder.levels:
            break
        others = Growth.none(plan.inputs.sparse - encoder.width)
        return plan.with_encoder(encoder, grown), Growth(places, grown.width).then(others)
    return plan, Growth.none(plan.inputs.sparse)
