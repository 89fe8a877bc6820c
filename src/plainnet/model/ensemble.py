"""A trained model: a weighted mean of members, each with its own plan and layers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

import numpy as np

from plainnet.columns.conforming import FEW_ROWS
from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.encoders.generated import GeneratedEncoder
from plainnet.encoders.plan import Plan
from plainnet.encoders.rows import PARTS, Rows
from plainnet.model.baselines import Baseline, from_baseline
from plainnet.model.intervals import Intervals, NormalIntervals
from plainnet.model.layers import Weights
from plainnet.model.network import Network, perceptron
from plainnet.model.objectives import Quantiles, SquaredError
from plainnet.model.prototypes import Prototypes
from plainnet.model.record import TrainingRecord
from plainnet.model.reliability import Reliability
from plainnet.model.target import RegressionTarget, Target
from plainnet.support.errors import InputError, ensure, require
from plainnet.support.wording import either, option

_OUTPUTS_A_BLOCK = 1 << 21  # members × rows × outputs that are held at once
_USUAL_DEVIATIONS = 3
_MOST_STACKED = 2_000_000  # weights, which stacking copies
_NUMPY_ROWS = 2048  # at a time, since the embeddings' intermediate arrays are large


@dataclass(frozen=True, eq=False)
class Member:
    plan: Plan
    network: Network
    weights: Weights
    share: float = 1.0  # its weight in the mean, relative to the others'

    def __post_init__(self) -> None:
        inputs, reads = self.plan.inputs, self.network.reads
        widths = (inputs.numbers, len(inputs.levels), inputs.pixels, inputs.sparse)
        ensure(widths == tuple(reads[part] for part in PARTS), "A network does not match its columns.")
        self.network.check_weights(self.weights)
        ensure(
            all(array.dtype == self.plan.precision for array in self.weights.values()),
            "A weight has the wrong type.",
        )
        ensure(all(np.isfinite(array).all() for array in self.weights.values()), "A weight is not finite.")
        if bounds := self.network.bounds:
            ensure(
                all(
                    (each == each.clip(bounds[0][name], bounds[1][name])).all()
                    for name, each in self.weights.items()
                ),
                "A weight breaks the monotonic constraints.",
            )
        ensure(0 < self.share < np.inf, "A member has no share.")


@dataclass(frozen=True, eq=False)
class Group:
    """Members with the same plan and network, which can run together."""

    plan: Plan
    network: Network
    weights: list[Weights]
    shares: np.ndarray  # (members, 1, 1)

    @cached_property
    def stacked(self) -> Weights | None:
        """Each array of weights for all the members at once, if they are several, small and not sparse."""
        count = len(self.weights)
        if count == 1 or self.network.reads["sparse"] or count * self.network.weight_count > _MOST_STACKED:
            return None
        return {name: np.stack([weights[name] for weights in self.weights]) for name in self.weights[0]}


# Runs a group on encoded rows, and returns each member's last layer: (members, rows, outputs).
Forward = Callable[[Group, Rows], np.ndarray]


def numpy_forward(group: Group, rows: Rows) -> np.ndarray:
    outputs = np.empty((len(group.weights), rows.length, group.network.outputs), group.plan.precision)
    with np.errstate(over="ignore", invalid="ignore"):
        if rows.length <= FEW_ROWS and group.stacked:  # their time is all in NumPy's calls
            outputs[:] = group.network.forward(group.stacked, rows)
            return outputs
        for start in range(0, rows.length, _NUMPY_ROWS):
            some = rows.take(block := slice(start, start + _NUMPY_ROWS))
            outputs[:, block] = [group.network.forward(weights, some) for weights in group.weights]
    return outputs


@dataclass(frozen=True, eq=False)
class Ensemble:
    """One network, an average of several and a linear model are all cases of it."""

    target: Target
    members: tuple[Member, ...]
    record: TrainingRecord
    intervals: Intervals | None = None  # for one numeric target, if rows were held out
    normal_intervals: NormalIntervals | None = None  # in their place, for least squares
    reliability: Reliability = field(default_factory=Reliability)  # of a classifier with one class a row
    prototypes: Prototypes | None = None  # of the training rows, among `embedding.compact_vectors`

    def __post_init__(self) -> None:
        ensure(self.members, "The model has no members.")
        ensure(
            all(plan.schema is self.schema or plan.schema == self.schema for plan in self.plans)
            and all(member.network.objective == self.target.objective for member in self.members),
            "The members do not share their columns and their target.",
        )
        exposed = {tuple(each.column for each in plan.features("exposure")) for plan in self.plans}
        ensure(
            exposed == {(self.target.exposure,) if self.target.exposure else ()},
            "The members do not share their target's exposure.",
        )
        factors = self.reliability.class_factors
        ensure(factors is None or len(factors) == len(self.target.labels), "A class has no factor.")
        if summaries := self.record.columns:
            shapes = {values.shape for values in vars(summaries).values()}
            ensure(shapes == {(len(self.schema.used),)}, "The columns' summaries do not match them.")
        distributions = self.record.distributions
        predictions = list(filter(None, [self.record.predictions, self.record.training_predictions]))
        outputs = (len(self.target.labels) or self.target.width,)
        ensure(
            (distributions is None or len(distributions.cuts) == max(1, len(self.schema.used)))
            and all(each.means.shape == each.deviations.shape == outputs for each in predictions)
            and all(each.kurtoses is None or each.kurtoses.shape == outputs for each in predictions),
            "The training rows' summary does not match the model.",
        )
        if linear := self.record.linear:
            shape = self.coefficients.shape
            ensure(
                len(self.members) == len(self.members[0].network.dense) == 1
                and linear.feature_means.shape == (shape[0] - 1,)
                and (linear.errors is None or linear.errors.shape == shape)
                and linear.r2.shape == (self.target.width if self.target.is_regression else 1,),
                "The linear model does not match its statistics.",
            )

    @property
    def schema(self) -> Schema:
        return self.members[0].plan.schema

    @cached_property
    def plans(self) -> list[Plan]:
        """Each distinct plan once."""
        return list(dict.fromkeys(member.plan for member in self.members))

    @cached_property
    def groups(self) -> list[Group]:
        alike: dict[tuple[Plan, Network], list[Member]] = {}
        for member in self.members:
            alike.setdefault((member.plan, member.network), []).append(member)
        return [
            Group(*key, [each.weights for each in own], np.array([[[each.share]] for each in own]))
            for key, own in alike.items()
        ]

    @cached_property
    def _shares(self) -> np.ndarray:
        return np.concatenate([group.shares for group in self.groups])

    @cached_property
    def total_share(self) -> float:
        return sum(member.share for member in self.members)

    @property
    def leader(self) -> Member:
        """The first member with the largest share, which stands for all where only one can be shown."""
        return max(self.members, key=lambda member: member.share)

    @property
    def coefficients(self) -> np.ndarray:
        """The leader's first dense layer, with the bias first. For a linear model, that is all of θ."""
        return self.leader.network.dense[0].matrix(self.leader.weights)

    @property
    def generated_features(self) -> list[str]:
        """The formulas that its members read beside the columns, such as "debt / income", the best first."""
        encoders = (encoder for plan in self.plans for encoder in plan.of_type(GeneratedEncoder))
        return list(dict.fromkeys(formula.name for encoder in encoders for formula in encoder.formulas))

    @cached_property
    def rejected_columns(self) -> list[str]:
        """The columns of texts or photos that no member reads: held-out rows did better without them."""
        read = {name for plan in self.plans for encoder in plan.encoders for name in encoder.columns}
        return [name for name in self.schema.names("text") + self.schema.names("image") if name not in read]

    @property
    def quantiles(self) -> tuple[float, ...]:
        objective = self.target.objective
        return objective.levels if isinstance(objective, Quantiles) else ()

    @property
    def usual_range(self) -> tuple[float, float] | None:
        """The lowest and highest that its predictions usually are, if training kept their summary.

        If the user typed the target, any value is usual.
        """
        if isinstance(self.target, RegressionTarget) and self.target.is_typed:
            return -np.inf, np.inf
        if (summary := self.record.predictions) is None:
            return None
        margins = _USUAL_DEVIATIONS * summary.deviations
        return float((summary.means - margins).min()), float((summary.means + margins).max())

    def encode(self, table: Table) -> dict[Plan, Rows]:
        return {plan: plan.encode(table) for plan in self.plans}

    def predict(self, table: Table, forward: Forward = numpy_forward) -> np.ndarray:
        """float64: (rows, targets) in the user's units, or (rows, classes) probabilities."""
        return self.predict_encoded(self.encode(table), forward)

    def predict_encoded(self, encoded: Mapping[Plan, Rows], forward: Forward = numpy_forward) -> np.ndarray:
        return self.without_quantiles(self._mean(encoded, forward))

    def without_quantiles(self, values: np.ndarray) -> np.ndarray:
        """The predictions alone, from the (rows, values) of `mean_of`, in which any quantiles follow them."""
        return values[:, :1] if self.quantiles else values

    def predict_quantiles(self, table: Table, forward: Forward = numpy_forward) -> np.ndarray:
        """Sorted so that they cannot cross, which never worsens them (Chernozhukov et al. 2010)."""
        require(self.quantiles, f"Fit with {option('quantiles')} to predict quantiles.")
        values = np.sort(self._mean(self.encode(table), forward)[:, 1:], axis=1)
        return values[:, np.argsort(np.argsort(self.quantiles))]

    def predict_interval(self, table: Table, coverage: float, forward: Forward = numpy_forward) -> np.ndarray:
        self.check_coverage(coverage)
        predicted = self._mean(encoded := self.encode(table), forward)
        if self.intervals:
            baseline = Baseline.of_rows(self.target, encoded[self.leader.plan])
            return self.intervals.around(predicted, coverage, baseline)
        member, normal = self.mean_error_member, cast(NormalIntervals, self.normal_intervals)
        return normal.around(
            predicted, member.network.forward(member.weights, encoded[member.plan]), coverage
        )

    def check_coverage(self, coverage: float) -> None:
        require(0 < coverage < 1, f"The coverage must lie between 0 and 1, as 0.9 does, not {coverage!r}.")
        require(self.target.is_regression, "An interval needs a model that predicts a number.")
        if not (self.intervals or self.normal_intervals):
            held_out = (
                f"held out in training, by {option('validation_fraction')}{either(', cv or X_val', '')}"
            )
            linear = "in all, and ten for each coefficient. If it has those, fit it again with this release"
            raise InputError(
                "This model has no intervals. They need one numeric target and at least 20 rows "
                f"{linear if self.record.linear else held_out}."
            )

    @cached_property
    def mean_error_member(self) -> Member:
        """The linear layer whose outputs' squares add up to the variance of least squares' prediction."""
        plan, root = self.leader.plan, cast(NormalIntervals, self.normal_intervals).root
        network = perceptron(plan.inputs, (), SquaredError(root.shape[1]))
        return Member(plan, network, network.dense[0].from_matrix(root))

    def _mean(self, encoded: Mapping[Plan, Rows], forward: Forward) -> np.ndarray:
        length = encoded[self.plans[0]].length
        step = max(1, _OUTPUTS_A_BLOCK // (len(self.members) * self.target.objective.outputs))
        if length <= step:
            return self._mean_of_block(encoded, forward)
        values = np.empty((length, len(self.target.labels) or self.target.objective.outputs))
        for block in (slice(start, start + step) for start in range(0, length, step)):
            values[block] = self._mean_of_block(
                {plan: rows.take(block) for plan, rows in encoded.items()}, forward
            )
        return values

    def _mean_of_block(self, encoded: Mapping[Plan, Rows], forward: Forward) -> np.ndarray:
        parts = []
        for group in self.groups:
            rows = encoded[group.plan]
            parts.append(from_baseline(forward(group, rows), rows, self.target.objective))
        return self.mean_of(np.concatenate(parts), encoded[self.plans[0]].exposure)

    def mean_of(self, outputs: np.ndarray, exposure: np.ndarray | None = None) -> np.ndarray:
        """(rows, values) in the user's terms, from the (members, rows, outputs) of the `groups` in turn."""
        require(np.isfinite(outputs).all(), "Some rows hold values too large for this model to take.")
        total = (self.target.decode(outputs) * self._shares).sum(axis=0)
        return total / self.total_share if exposure is None else total * (exposure / self.total_share)
