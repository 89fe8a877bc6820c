"""Permutation importance: how much worse the model does when one original column is shuffled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from plainnet.evaluation.mixing import ByPlan, take, values_per_row
from plainnet.evaluation.result import IMPORTANCE
from plainnet.evaluation.scored import Scored

SHUFFLES = 5

_FEWEST_ROWS, MOST_ROWS = 100, 3_000
# In multiply-adds. Rows are sampled to keep near the first; past the second, even the fewest take too long.
_WORK, _MOST_WORK = 1.2e11, 1e12
_WORK_TO_MIX_A_VALUE = 500


@dataclass(frozen=True)
class Importance:
    names: list[str]  # the most important first
    rises: np.ndarray  # (columns, shuffles): in RMSE, or in log loss
    rows: int


def importance_frame(model: str, fits: Sequence[Scored]) -> pl.DataFrame:
    """The mean and the range of the shuffles. Several folds' models are averaged, each on its own rows."""
    parts = [part for part in map(permutation_importance, fits) if part]
    if not parts:
        return pl.DataFrame(schema=IMPORTANCE)
    names = parts[0].names
    aligned = [part.rises[[part.names.index(name) for name in names]] for part in parts]
    rises = np.average(aligned, axis=0, weights=[part.rows for part in parts])  # (columns, shuffles)
    columns = [[model] * len(names), names, rises.mean(axis=1), rises.min(axis=1), rises.max(axis=1)]
    frame = pl.DataFrame(dict(zip(IMPORTANCE, columns, strict=True)))
    return frame.sort("importance", descending=True, maintain_order=True)


def permutation_importance(scored: Scored) -> Importance | None:
    """None for images, for a single column or row, and where there are too many columns."""
    if len(scored.model.schema.used) < 2 or scored.table.length < 2:
        return None
    sources = scored.sources
    work = len(sources.names) * SHUFFLES * _work_a_row(scored)
    if work * min(_FEWEST_ROWS, scored.table.length) > _MOST_WORK:
        return None
    chosen, rows = scored.sample(int(np.clip(_WORK / work, _FEWEST_ROWS, MOST_ROWS)))

    def losses(rows: ByPlan, places: np.ndarray) -> np.ndarray:
        return scored.target.row_losses(scored.truth[chosen[places]], scored.predict(rows))

    rng, usual = np.random.default_rng(0), losses(rows, np.arange(len(chosen)))
    donors = np.array([rng.permutation(len(chosen)) for _ in range(SHUFFLES)])
    errors = []
    for name in sources.names:
        # In a column of flags or of few levels, most rows get the value that they had.
        shuffles, places = np.nonzero(sources.differs(name, rows, donors))
        own = np.tile(usual, (SHUFFLES, 1))
        if len(places):
            mixed = sources.mix(
                sources.single(name), take(rows, donors[shuffles, places]), take(rows, places)
            )
            own[shuffles, places] = losses(mixed, places)
        errors.append([scored.target.error_from(each) for each in own.mean(axis=1)])
    rises = np.array(errors) - scored.target.error_from(usual.mean())
    order = np.argsort(-rises.mean(axis=1), kind="stable")
    return Importance([sources.names[index] for index in order], rises[order], len(chosen))


def _work_a_row(scored: Scored) -> int:
    model, values = scored.model, values_per_row(scored.sample(_FEWEST_ROWS)[1])
    if model.record.linear:
        return values * (_WORK_TO_MIX_A_VALUE + model.target.outputs)
    return values * _WORK_TO_MIX_A_VALUE + sum(member.network.row_work for member in model.members)
