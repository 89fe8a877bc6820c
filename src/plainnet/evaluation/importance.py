"""Permutation importance: how much worse the model does when one original column is shuffled."""

from dataclasses import dataclass

import numpy as np

from plainnet.evaluation.mixing import take, values_per_row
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

    def error(predicted: np.ndarray) -> float:
        return float(
            scored.target.error_from(scored.target.row_losses(scored.truth[chosen], predicted).mean())
        )

    rng = np.random.default_rng(0)
    shuffled = [take(rows, rng.permutation(len(chosen))) for _ in range(SHUFFLES)]
    errors = [
        [error(scored.predict(sources.mix(sources.single(name), other, rows))) for other in shuffled]
        for name in sources.names
    ]
    rises = np.array(errors) - error(scored.predict(rows))
    order = np.argsort(-rises.mean(axis=1), kind="stable")
    return Importance([sources.names[index] for index in order], rises[order], len(chosen))


def _work_a_row(scored: Scored) -> int:
    model, values = scored.model, values_per_row(scored.sample(_FEWEST_ROWS)[1])
    if model.record.linear:
        return values * (_WORK_TO_MIX_A_VALUE + model.target.outputs)
    return values * _WORK_TO_MIX_A_VALUE + sum(member.network.row_work for member in model.members)
