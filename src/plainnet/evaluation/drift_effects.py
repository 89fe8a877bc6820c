"""What a change in one column does to the model's predictions."""

from functools import cached_property
from typing import Any

import numpy as np

from plainnet.columns.table import Table
from plainnet.encoders.dates import SECONDS_A_DAY
from plainnet.evaluation.mixing import ByPlan, Sources, neutral_rows
from plainnet.model.ensemble import Ensemble, Forward
from plainnet.model.record import Distributions
from plainnet.support.errors import InputError
from plainnet.training.profile import CELLS, levels_of

PROBED_ROWS = 200


class ColumnEffects:
    """Predicts rows in which one column is changed. `sample` has some of the new rows."""

    def __init__(self, model: Ensemble, sample: Table, forward: Forward) -> None:
        self._model, self._forward, self._rng = model, forward, np.random.default_rng(0)
        self._sample = sample.take(np.resize(np.arange(sample.length), PROBED_ROWS))

    def reliance(self, names: list[str]) -> dict[str, float]:
        """From 0 to 1: how far predictions move, for their own spread, when a column is drawn as in training.

        Permuting the new rows would not do: a column that has been emptied would seem not to matter.
        """
        if len(self._model.schema.used) < 2:
            return dict.fromkeys(names, 1.0)
        try:
            rows, usual = self._usual
            other = self._model.encode(self._drawn())
            changes = {name: self._predicted(rows, name, other) - usual for name in names}
        except InputError:
            return {}
        spread = np.sqrt(2 * usual.var(axis=0).sum()) or 1.0
        return {
            name: float(min(1, np.sqrt(np.square(each).mean(axis=0).sum()) / spread))
            for name, each in changes.items()
        }

    def of_value(self, name: str, value: Any) -> float:
        """How far a usual row's prediction moves when the column takes this value, or None for a gap.

        It is in deviations of the predictions in training, and infinite if the model refuses the value.
        """
        cells: Any = [value] * PROBED_ROWS
        if name in self._model.schema.names("number") + self._model.schema.names("date"):
            cells = np.array(cells, np.float64)
        try:
            rows, usual = self._usual
            changed = self._predicted(rows, name, self._encoded_with(name, cells))
        except InputError:
            return np.inf
        before = self._model.record.predictions
        deviations = before.deviations if before else usual.std(axis=0)
        return float((np.abs(changed - usual).mean(axis=0) / np.where(deviations, deviations, np.inf)).max())

    def of_later_dates(self, name: str, cuts: np.ndarray) -> np.ndarray | None:
        """(outputs,): what this column's dates add to the new rows' mean prediction, over dates of training.

        `cuts` are the quantiles of those. The result is None if the rows cannot be predicted.
        """
        dates = self._sample.column(name)
        earlier = np.quantile(cuts.astype(np.float64), self._rng.permutation(np.linspace(0, 1, PROBED_ROWS)))
        # Each has the time of day of one of the quantiles, since training may have had few such times.
        earlier += self._rng.choice(cuts, PROBED_ROWS) % SECONDS_A_DAY - earlier % SECONDS_A_DAY
        earlier = np.where(np.isnan(dates), np.nan, _on_the_hour(earlier))
        try:
            rows = self._model.encode(self._sample)
            undone = self._predicted(rows, name, self._encoded_with(name, earlier))
            return (self._model.predict_encoded(rows, self._forward) - undone).mean(axis=0)
        except InputError:
            return None

    @cached_property
    def _sources(self) -> Sources:
        return Sources(self._model)

    @cached_property
    def _usual(self) -> tuple[ByPlan, np.ndarray]:
        """Rows like those of training, and their predictions."""
        rows = self._model.encode(self._drawn() if self._model.record.distributions else self._sample)
        return rows, self._model.predict_encoded(rows, self._forward)

    def _encoded_with(self, name: str, cells: Any) -> ByPlan:
        return self._model.encode(neutral_rows(self._model, PROBED_ROWS, {name: cells}))

    def _predicted(self, rows: ByPlan, name: str, donors: ByPlan) -> np.ndarray:
        """The predictions for `rows` with one column taken from `donors`."""
        mixed = self._sources.mix(self._sources.single(name), donors, rows)
        return self._model.predict_encoded(mixed, self._forward)

    def _drawn(self) -> Table:
        """Rows whose columns are each drawn as in training. Texts and photos are the new rows' own."""
        trained, levels = self._model.record.distributions, levels_of(self._model)
        columns: dict[str, Any] = {}
        for at, column in enumerate(self._model.schema.used):
            if column.type in ("text", "image"):
                shuffled = self._sample.take(self._rng.permutation(PROBED_ROWS))
                columns[column.name] = shuffled.column(column.name)
            elif column.type == "category":
                if known := levels[column.name].levels:
                    columns[column.name] = [
                        known[int(each)] for each in self._levels(trained, at, len(known))
                    ]
            elif trained and (counts := trained.counts[at]).any():
                cells = self._rng.choice(CELLS, PROBED_ROWS, p=counts / counts.sum())
                columns[column.name] = trained.cuts[at, cells // 2].astype(np.float64)
        return neutral_rows(self._model, PROBED_ROWS, columns)

    def _levels(self, trained: Distributions | None, at: int, known: int) -> np.ndarray:
        """Positions among a column's `known` levels: its common ones in their shares, or else any."""
        if trained is None or not len(codes := cuts_of(trained, at)):
            return self._rng.integers(known, size=PROBED_ROWS)
        counts = trained.counts[at, 1 : 2 * len(codes) : 2]
        return self._rng.choice(codes, PROBED_ROWS, p=counts / counts.sum()) - 1


def cuts_of(trained: Distributions, at: int) -> np.ndarray:
    """One column's cuts, without their padding."""
    return trained.cuts[at][~np.isnan(trained.cuts[at])]


def _on_the_hour(seconds: np.ndarray) -> np.ndarray:
    """Cuts are float32, in which a midnight may fall a minute short, and so on the day before."""
    return np.round(seconds / 3600) * 3600
