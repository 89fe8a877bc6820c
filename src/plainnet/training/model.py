"""A trained MLP as plain data: all that prediction, saving and export need."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from plainnet.columns.table import Table
from plainnet.encoders.plan import FeaturePlan
from plainnet.encoders.rows import Rows
from plainnet.engines.fused.predictor import Predictor
from plainnet.model.network import Network, Weights
from plainnet.model.target import Target
from plainnet.support.errors import InputError, require
from plainnet.training.calibration import Intervals
from plainnet.training.history import History
from plainnet.training.settings import Settings


class FittedModel(Protocol):
    """What MLPs and linear models have in common."""

    @property
    def plan(self) -> FeaturePlan: ...

    @property
    def target(self) -> Target: ...

    @property
    def history(self) -> History: ...

    def predict(self, table: Table, threads: int = 1) -> np.ndarray:
        """float64: (rows, targets) in the user's units, or (rows, classes) probabilities."""


def build_network(plan: FeaturePlan, target: Target, settings: Settings) -> Network:
    outputs = target.outputs + len(settings.quantiles)
    return Network(
        plan.inputs,
        settings.hidden_layer_sizes,
        outputs,
        settings.activation,
        target.loss,
        settings.quantiles,
    )


@dataclass(frozen=True)
class NetworkModel:
    """The mean of one or more networks of one shape."""

    plan: FeaturePlan
    target: Target
    settings: Settings
    members: list[Weights]
    history: History
    kept_epochs: tuple[int, ...]  # the epoch that each member's weights are from
    intervals: Intervals | None = None  # for one numeric target, if rows were held out

    def __post_init__(self) -> None:
        require(self.members, "The model has no networks.")
        for weights in self.members:
            self.network.check_weights(weights)
            require(all(np.isfinite(array).all() for array in weights.values()), "A weight is not finite.")

    def __getstate__(self) -> dict[str, Any]:
        return {
            field.name: getattr(self, field.name) for field in fields(self)
        }  # the predictor holds addresses

    @cached_property
    def network(self) -> Network:
        return build_network(self.plan, self.target, self.settings)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.network, self.members)

    def predict(self, table: Table, threads: int = 1) -> np.ndarray:
        return self.predict_rows(self.plan.encode(table), threads)

    def predict_rows(self, rows: Rows, threads: int = 1) -> np.ndarray:
        values = self._mean_outputs(rows, threads)
        return values[:, :1] if self.settings.quantiles else values

    def predict_quantiles(self, table: Table, threads: int = 1) -> np.ndarray:
        """Sorted so that they cannot cross, which never worsens them (Chernozhukov et al. 2010)."""
        require(self.settings.quantiles, "Fit with quantiles=[…] to predict quantiles.")
        values = np.sort(self._mean_outputs(self.plan.encode(table), threads)[:, 1:], axis=1)
        return values[:, np.argsort(np.argsort(self.settings.quantiles))]

    def predict_interval(self, table: Table, coverage: float, threads: int = 1) -> np.ndarray:
        require(0 < coverage < 1, f"The coverage must lie between 0 and 1, as 0.9 does, not {coverage!r}.")
        if self.intervals is None:
            raise InputError(
                "This model has no intervals. They need one numeric target and at least 20 rows held out in "
                "training, by validation_fraction, cv or X_val."
            )
        return self.intervals.around(self._mean_outputs(self.plan.encode(table), threads), coverage)

    def _mean_outputs(self, rows: Rows, threads: int) -> np.ndarray:
        outputs = self._predictor.outputs(rows, threads)
        require(np.isfinite(outputs).all(), "Some rows hold values too large for this network to take.")
        return self.target.decode(outputs).sum(axis=0) / len(outputs)
