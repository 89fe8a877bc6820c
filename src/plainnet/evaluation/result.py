"""`Evaluation`: how well one or more models do, as frames. Printing, JSON and the report only draw it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from plainnet.evaluation.printing import (
    Block,
    as_html,
    as_text,
    difference_blocks,
    score_blocks,
    segment_blocks,
)
from plainnet.support.files import PathLike, check_output

_FIGURES = {"metric": pl.String, "value": pl.Float64, "low": pl.Float64, "high": pl.Float64}
SCORES = pl.Schema({"model": pl.String, **_FIGURES})
SEGMENTS = pl.Schema(
    {"model": pl.String, "column": pl.String, "segment": pl.String, "rows": pl.Int64, **_FIGURES}
)
DIFFERENCES = pl.Schema({"model": pl.String, "against": pl.String, **_FIGURES, "verdict": pl.String})
IMPORTANCE = pl.Schema(
    {"model": pl.String, "column": pl.String, "importance": pl.Float64, "low": pl.Float64, "high": pl.Float64}
)
SUSPECTS = pl.Schema({"row": pl.Int64, "label": pl.String, "likely": pl.String, "score": pl.Float64})

# A frame, or a function that makes it when it is first asked for. None stands for an empty one.
Part = pl.DataFrame | Callable[[], pl.DataFrame] | None
# Draws an evaluation as a page, writes that to the path if there is one, and returns it.
PageWriter = Callable[["Evaluation", PathLike | None], Any]

_USUAL_LEADING = 3


class Evaluation:
    """How well one or more models do on rows that they have not seen. It prints as tables.

    `evaluate`, `cross_validate` and `compare` make one. Its frames are Polars frames. `low` and `high` are
    the ends of a 95% interval, and a figure that the rows do not define is null.

    Attributes
    ----------
    scores : polars.DataFrame
        `model`, `metric`, `value`, `low` and `high`.
    segments : polars.DataFrame
        The same for parts of the rows, with `column`, `segment` and `rows`. With no `by`, they are the few
        slices in which the error is reliably worst, if there are any.
    differences : polars.DataFrame
        With several models: each `metric` of `model` less that of `against`, as `value`, `low` and `high`,
        and a `verdict` on `model`: "better", "tied" or "worse".
    predictions : polars.DataFrame
        For each `model` and scored `row`: the `actual` value, and the columns of `plainnet predict`.
    importance : polars.DataFrame
        For each `model` and `column`: how much the error rises when the column is shuffled, as
        `importance`, with the `low` and `high` of the shuffles. The most important comes first.
    suspects : polars.DataFrame
        The rows whose labels are most likely wrong, most suspect first: `row`, `label`, `likely` and `score`.
    """

    def __init__(
        self,
        scores: pl.DataFrame,
        *,
        page: PageWriter,
        segments: Part = None,
        differences: Part = None,
        predictions: Part = None,
        importance: Part = None,
        suspects: Part = None,
        heading: str = "",
        notes: Sequence[str] = (),
        leading: Sequence[str] = (),
        found_segments: bool = False,
        facts: Mapping[str, Any] | None = None,
    ) -> None:
        """The first model in `scores` is the one that the evaluation is about.

        `heading` is printed above the tables, and `notes` below. `leading` names the few metrics that are
        shown for each segment, by default the first three. `found_segments` says that those are the worst
        slices, and not what the user asked for. `facts` are further keys for `as_dict`.
        """
        self.scores = _conformed(scores, SCORES)
        self.heading, self.notes, self.facts = heading, tuple(notes), dict(facts or {})
        self.leading = tuple(leading or self.scores["metric"].unique(maintain_order=True)[:_USUAL_LEADING])
        self.found_segments = found_segments
        self._page, self._segments, self._differences = page, segments, differences
        self._predictions, self._importance, self._suspects = predictions, importance, suspects

    @cached_property
    def segments(self) -> pl.DataFrame:
        return _conformed(_made(self._segments, SEGMENTS), SEGMENTS)

    @cached_property
    def differences(self) -> pl.DataFrame:
        return _conformed(_made(self._differences, DIFFERENCES), DIFFERENCES)

    @cached_property
    def predictions(self) -> pl.DataFrame:
        return _made(self._predictions, pl.Schema())

    @cached_property
    def importance(self) -> pl.DataFrame:
        return _conformed(_made(self._importance, IMPORTANCE), IMPORTANCE)

    @cached_property
    def suspects(self) -> pl.DataFrame:
        return _made(self._suspects, SUSPECTS)

    def metrics(self, model: str | None = None) -> dict[str, float | None]:
        """One model's scores by name, without their intervals. By default, the first model's."""
        names = self.scores["model"]
        chosen = self.scores.filter(names.eq_missing(names.first() if model is None else model))
        if model is not None and chosen.is_empty():
            raise KeyError(
                f"There is no model {model!r} among {names.unique(maintain_order=True).to_list()}."
            )
        return dict(chosen.select("metric", "value").rows())

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints: `metrics`, and the rows of `scores`, `segments` and `differences`."""
        frames = {"scores": self.scores, "segments": self.segments, "differences": self.differences}
        rows = {name: frame.to_dicts() for name, frame in frames.items()}
        return {**self.facts, "metrics": self.metrics(), **rows}

    def report(self, path: PathLike | None = None) -> Any:
        """One self-contained HTML page, which is written to `path` if that is given. A notebook shows it."""
        if path is not None:
            check_output(path)
        return self._page(self, path)

    def _printed_segments(self) -> pl.DataFrame:
        return self.segments

    def _blocks(self) -> list[Block]:
        blocks = [
            self.heading,
            *score_blocks(self.scores),
            *difference_blocks(self.differences),
            *segment_blocks(self._printed_segments(), self.leading, self.found_segments),
            "\n".join(self.notes),
        ]
        return [block for block in blocks if block]

    def __repr__(self) -> str:
        return as_text(self._blocks())

    def _repr_html_(self) -> str:
        return as_html(self._blocks())


def _made(part: Part, schema: pl.Schema) -> pl.DataFrame:
    if part is None:
        return pl.DataFrame(schema=schema)
    return part if isinstance(part, pl.DataFrame) else part()


def _conformed(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """The schema's columns, in its order and types. A number that is not finite is null, as JSON needs."""
    frame = frame.select(pl.col(name).cast(dtype) for name, dtype in schema.items())
    numbers = pl.col(pl.Float64)
    return frame.with_columns(pl.when(numbers.is_finite()).then(numbers))
