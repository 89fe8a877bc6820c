"""An evaluation's frames as a few tables and sentences, for a terminal or a notebook."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import polars as pl

from plainnet.model.target import Target
from plainnet.support.terminal import figure, inert, table_text
from plainnet.support.wording import either, number

_MOST_SIDE_BY_SIDE = 3  # models
_MOST_SEGMENTS = 30  # of one column
_LONGEST_NAME = 100


@dataclass(frozen=True)
class TextTable:
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    right: Sequence[int] = ()  # the columns of numbers


Block = str | TextTable


def score_blocks(scores: pl.DataFrame) -> list[Block]:
    """A row for each metric, and columns for each model. Many models stand one below the other."""
    models, metrics = (scores[key].unique(maintain_order=True).to_list() for key in ("model", "metric"))
    entries = {(row["model"], row["metric"]): row for row in scores.iter_rows(named=True)}
    if len(models) > _MOST_SIDE_BY_SIDE:
        rows = [[*key, figure(entry["value"]), _interval(entry)] for key, entry in entries.items()]
        return [TextTable(["model", "metric", "value", "95% interval"], rows, right=[2])]
    headings, right, rows = ["metric"], [], [[metric] for metric in metrics]
    for model in models:
        column = [entries.get((model, metric)) for metric in metrics]
        has_intervals = any(entry and _interval(entry) for entry in column)
        right.append(len(headings))
        headings += [model, "95% interval"] if has_intervals else [model]
        for row, entry in zip(rows, column, strict=True):
            cells = [figure(entry["value"]), _interval(entry)] if entry else ["", ""]
            row += cells if has_intervals else cells[:1]
    return [TextTable(headings, rows, right)] if models else []


def difference_blocks(differences: pl.DataFrame) -> list[Block]:
    """A table for each pair of models."""
    blocks: list[Block] = []
    for (model, against), pair in differences.group_by("model", "against", maintain_order=True):
        rows = [
            [row["metric"], signed_figure(row["value"]), _interval(row), row["verdict"] or ""]
            for row in pair.iter_rows(named=True)
        ]
        blocks.append(f"{model} against {against}, on the same rows:")
        blocks.append(TextTable(["metric", "difference", "95% interval", "verdict"], rows, right=[1]))
    return blocks


def segment_blocks(segments: pl.DataFrame, metrics: Sequence[str], are_found: bool) -> list[Block]:
    blocks: list[Block] = (
        ["The error is reliably worst in these rows:"] if are_found and len(segments) else []
    )
    for table, count in segment_tables(segments, metrics, are_found, _with_interval, _MOST_SEGMENTS):
        blocks.append(table)
        if count > _MOST_SEGMENTS:
            blocks.append(f"Those are the first {_MOST_SEGMENTS} of its {count:,} segments.")
    return blocks


def segment_tables(
    segments: pl.DataFrame,
    metrics: Sequence[str],
    are_found: bool,
    spell: Callable[[Mapping[str, Any]], str],
    most: int,
) -> Iterator[tuple[TextTable, int]]:
    """A table for each column, of its first `most` segments, and how many it has. Found slices share a table.

    `spell` makes a cell from a row of `segments`.
    """
    if are_found:
        segments = segments.with_columns(
            column=pl.lit("slice"), segment=pl.format("{}: {}", "column", "segment")
        )
    keys = ["segment", "model"] if segments["model"].n_unique() > 1 else ["segment"]
    for (column,), part in segments.group_by("column", maintain_order=True):
        names, rows = part["segment"].unique(maintain_order=True), []
        shown = part.filter(pl.col("segment").is_in(names[:most].implode()))
        for labels, lines in shown.group_by(keys, maintain_order=True):
            cells = {line["metric"]: spell(line) for line in lines.iter_rows(named=True)}
            figures = [f"{lines['rows'][0]:,}", *(cells.get(metric, "") for metric in metrics)]
            rows.append([*(_clipped(str(label)) for label in labels), *figures])
        yield TextTable([_clipped(str(column)), *keys[1:], "rows", *metrics], rows, [len(keys)]), len(names)


def positive_class_note(target: Target, fitted: Sequence[Target]) -> str:
    """For two classes. `fitted` has the model's target or, since thresholds may differ, that of each fold."""
    note = f"The positive class is {target.output_names[target.positive_class]!r}"
    if thresholds := [(*fold.thresholds, 0.5)[0] for fold in fitted]:
        ends = dict.fromkeys(f"{end:.4g}" for end in (min(thresholds), max(thresholds)))
        note += f", which is predicted from a probability of {' to '.join(ends)}"
    if fitted and target.positive_is_presumed and not target.thresholds:
        naming = either("fit with pos_label", "pass --positive")
        note += f".\nThe labels do not show which class is meant. To name the other, {naming}"
    return f"{note}."


def signed_figure(value: float | None) -> str:
    return f"+{figure(value)}" if value is not None and value >= 0 else figure(value)


def _interval(entry: Mapping[str, Any]) -> str:
    if entry["low"] is None or entry["high"] is None:
        return ""
    return f"{figure(entry['low'])} to {figure(entry['high'])}"


def _with_interval(entry: Mapping[str, Any]) -> str:
    """With fewer digits than a score has, so that several fit on a line."""
    value, low, high = (number(entry[key], 3) for key in ("value", "low", "high"))
    return f"{value} ({low} to {high})" if _interval(entry) else value


def _clipped(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def as_text(blocks: Sequence[Block]) -> str:
    return "\n\n".join(
        inert(block) if isinstance(block, str) else table_text(block.headings, block.rows, block.right)
        for block in blocks
    )


def as_html(blocks: Sequence[Block]) -> str:
    """With hardly any style, so that the notebook's own applies."""
    parts = (
        f"<p>{'<br>'.join(map(_escaped, block.splitlines()))}</p>"
        if isinstance(block, str)
        else _html_table(block)
        for block in blocks
    )
    return f"<div>{''.join(parts)}</div>"


def _html_table(table: TextTable) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        sides = ("right" if at in table.right else "left" for at in range(len(cells)))
        pairs = zip(sides, map(_escaped, cells), strict=True)
        return "".join(f'<{tag} style="text-align:{side}">{cell}</{tag}>' for side, cell in pairs)

    body = "".join(f"<tr>{line('td', row)}</tr>" for row in table.rows)
    return f"<table><thead><tr>{line('th', table.headings)}</tr></thead><tbody>{body}</tbody></table>"


def _escaped(text: str) -> str:
    return escape(inert(text))
