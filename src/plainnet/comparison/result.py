"""`Comparison`: what `compare` returns."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from plainnet.evaluation.metrics import Scorer
from plainnet.evaluation.printing import Block, TextTable, signed_figure
from plainnet.evaluation.result import Evaluation
from plainnet.support.terminal import figure

_ALWAYS_PRINTED = ("deviance", "rmse", "mae", "r2", *Scorer.names)  # the table is wide enough
_SHORT_HEADINGS = {"balanced_accuracy": "balanced"}


class Comparison(Evaluation):
    """The `Evaluation` of several models, best first, which is also their ranked table.

    Attributes
    ----------
    ranking : polars.DataFrame
        A row per model, best first: `name`, the metrics with the ranking one first, `seconds` to fit,
        `predict_seconds`, the `difference` from the best with its 95% interval (`difference_low`,
        `difference_high`), a `verdict` ("best", "tied" or "worse"), an `error` if it could not run, and the
        number of `rows` scored. Indexing, and the frame's methods such as `select`, apply to this.
    """

    def __init__(self, ranking: pl.DataFrame, scores: pl.DataFrame, **parts: Any) -> None:
        super().__init__(scores, **parts)
        self.ranking = ranking

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "ranking":  # which notebooks and pickle probe for
            raise AttributeError(name)
        return getattr(self.ranking, name)

    def __getitem__(self, key: Any) -> Any:
        return self.ranking[key]

    def __iter__(self) -> Iterator[pl.Series]:
        return iter(self.ranking)

    def __contains__(self, column: str) -> bool:
        return column in self.ranking

    def __len__(self) -> int:
        return len(self.ranking)

    @property
    def metric_names(self) -> list[str]:
        """The one that ranks comes first."""
        return self.ranking.columns[1 : self.ranking.columns.index("seconds")]

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints: an evaluation's keys, and the ranking's rows as `models`."""
        return {"models": list(map(self._entry, self.ranking.iter_rows(named=True))), **super().as_dict()}

    def _entry(self, row: dict[str, Any]) -> dict[str, Any]:
        if row["error"] is not None:
            return {"name": row["name"], "error": row["error"]}
        rest = {key: value for key, value in row.items() if key not in ("name", "error", *self.metric_names)}
        return {"name": row["name"], "metrics": {name: row[name] for name in self.metric_names}, **rest}

    def _blocks(self) -> list[Block]:
        first, *others = self.metric_names
        metrics = [first, *(name for name in others if name in _ALWAYS_PRINTED)]
        rows, failures = [], []
        for row in self.ranking.iter_rows(named=True):
            if row["error"] is not None:
                rows.append([row["name"], *[""] * (len(metrics) + 3), "no result"])
                failures.append(f"{row['name']}: {row['error']}")
                continue
            gap, low, high = (signed_figure(row[f"difference{end}"]) for end in ("", "_low", "_high"))
            rows.append(
                [
                    row["name"],
                    *(figure(row[name]) for name in metrics),
                    f"{row['seconds']:.2f}",
                    f"{row['predict_seconds']:.3f}",
                    "" if row["verdict"] == "best" else f"{gap} ({low} to {high})",
                    row["verdict"],
                ]
            )
        headings = ["model", *(_SHORT_HEADINGS.get(name, name) for name in metrics), "fit s", "predict s"]
        blocks: list[Block] = [
            TextTable([*headings, f"{first} behind the best's", "verdict"], rows, range(1, len(headings)))
        ]
        if len(rows) - len(failures) > 1:
            blocks.append(
                'In brackets, a 95% paired interval. "tied": these rows cannot tell it from the best.'
            )
        return [*blocks, "\n".join(failures)] if failures else blocks
