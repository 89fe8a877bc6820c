"""Permutation importance: how much worse the model does when one original column is shuffled."""

from dataclasses import dataclass

import numpy as np

from plainnet.evaluation.mixing import ByPlan, take, values_per_row
from plainnet.evaluation.scored import Scored

SHUFFLES = 5

_FEWEST_ROWS, _MOST_ROWS = 100, 3_000
# In multiply-adds. Rows are sampled to keep near the first; past the second, even the fewest take too long.
_WORK, _MOST_WORK = 1.2e11, 1e12
_WORK_TO_MIX_A_VALUE = 500


@dataclass(frozen=True)
class Importance:
    names: list[str]  # the most important first
    rises: np.ndarray  # (columns, shuffles): in RMSE, or in log loss
    rows: int


def permutation_importance(scored: Scored) -> Importance | None:
    """None for images, for a single column or row, and where there are too many columns."""
    if len(scored.model.schema.used) < 2 or scored.table.length < 2:
        return None
    sources = scored.sources
    work = len(sources.names) * SHUFFLES * _work_a_row(scored)
    if work * min(_FEWEST_ROWS, scored.table.length) > _MOST_WORK:
        return None
    chosen, rows = scored.sample(int(np.clip(_WORK / work, _FEWEST_ROWS, _MOST_ROWS)))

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
