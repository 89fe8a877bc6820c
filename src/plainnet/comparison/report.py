"""The page for `compare`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from plainnet.comparison.result import Comparison
from plainnet.report.evaluations import metric_name, segment_panels
from plainnet.report.page import Page, Report, provenance, write_page
from plainnet.report.panels import (
    MEANINGS,
    METRICS,
    Bars,
    Grid,
    Panel,
    Section,
    bars,
    quoted,
    signed,
    spelt_metric,
)
from plainnet.support.files import PathLike
from plainnet.support.wording import counted, number

# The table is wide enough without these.
_ONLY_IF_RANKING = ("gini", "ks", "false_positive_rate", "false_negative_rate", "flagged", "bias")


def write_comparison(
    comparison: Comparison, target: str, rows: int, command: str, path: PathLike | None
) -> Report:
    """`target` is its name, and `rows` counts the training rows too."""
    ranking = comparison.ranking
    ran, failed = (ranking.filter(pl.col("error").is_null() == wanted) for wanted in (True, False))
    first, *others = comparison.metric_names
    metrics = [first, *(name for name in others if name not in _ONLY_IF_RANKING)]
    by, names = metric_name(first), ran["name"].to_list()
    summary = [f"{counted(len(ran), 'model')} of {len(ranking)} ran on {rows:,} rows."]
    headline: list[Panel] = []
    pictures: list[Panel] = []
    if names:
        summary = [
            _verdict(ran, by),
            f"{summary[0]} All were scored on the same {ran['rows'][0]:,}, which they had not seen.",
        ]
        table = [
            [
                row["name"],
                row["verdict"],
                "" if row["verdict"] == "best" else _gap(row),
                *(spelt_metric(key, row[key]) for key in metrics),
            ]
            for row in ran.iter_rows(named=True)
        ]
        headings = [
            "model",
            "verdict",
            "behind the best (95% interval)",
            *(METRICS.get(key, key) for key in metrics),
        ]
        meaning = MEANINGS.get(first, "").format(positive="the second class")
        note = f"Ranked by {by}. {meaning} The interval covers the luck of the rows, not of training."
        headline.append(
            Grid(
                title="Ranking",
                note=note,
                headings=headings,
                rows=table,
                right=range(2, len(headings)),
                shown=len(table),
                width="whole",
            )
        )
        gaps = ran["difference"].fill_null(0).to_numpy()
        ranges = ran.select("difference_low", "difference_high").fill_null(0).to_numpy()
        pictures.append(
            Bars(
                title=f"Behind the best, in {by}",
                note="Whiskers are 95% paired intervals. One that reaches zero is a tie.",
                bars=bars(names, gaps, [signed(gap) for gap in gaps], ranges),
                width="whole",
            )
        )
        for key, title in (("seconds", "Seconds to fit"), ("predict_seconds", "Seconds to predict")):
            times = np.array(ran[key])
            pictures.append(Bars(title=title, bars=bars(names, times, [f"{time:.3g}" for time in times])))
    if len(failed):
        reasons = failed.select("name", "error").rows()
        headline.append(Grid(title="No result", headings=["model", "why"], rows=reasons, width="whole"))
    sections = [
        Section("The differences", pictures),
        Section("The best model's worst slices", segment_panels(comparison)),
        Section("The record", provenance(command)),
    ]
    return write_page(Page(f"Models for {quoted(target)}, compared", summary, headline, sections), path)


def _gap(row: Mapping[str, Any]) -> str:
    middle, low, high = (number(row[f"difference{end}"], 3) for end in ("", "_low", "_high"))
    return f"{middle} ({low} to {high})"


def _verdict(ran: pl.DataFrame, by: str) -> str:
    best, *others = ran.iter_rows(named=True)
    sentence, tied = (
        f"By {by}, {best['name']} came first",
        [row for row in others if row["verdict"] == "tied"],
    )
    if tied:
        fastest = min([best, *tied], key=lambda row: row["seconds"])["name"]
        equals = " or ".join(row["name"] for row in tied)
        return f"{sentence}, but these rows cannot tell it from {equals}. Of those, {fastest} fits fastest."
    if not others:
        return f"Only {best['name']} has a result, so nothing could be compared."
    narrow = (others[0]["difference_low"] or 0) < (others[0]["difference"] or 0) / 3
    return (
        f"{sentence}, ahead of {others[0]['name']} by {_gap(others[0])}."
        + " That is a narrow win: try another seed before relying on it." * narrow
    )
