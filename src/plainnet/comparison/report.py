"""The page for `compare`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from plainnet.report.page import Page, provenance, write_page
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


def write_comparison(ranking: pl.DataFrame, target: str, rows: int, command: str, path: PathLike) -> None:
    """`ranking` is as `compare` returns it."""
    ran, failed = (ranking.filter(pl.col("error").is_null() == wanted) for wanted in (True, False))
    metrics = [name for name in ranking.columns if name in METRICS]
    by, names = METRICS[metrics[0]][:-2], ran["name"].to_list()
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
        headings = ["model", "verdict", "behind the best (95% interval)", *(METRICS[key] for key in metrics)]
        meaning = MEANINGS[metrics[0]].format(positive="the second class")
        note = f"Ranked by {by}. {meaning} The interval covers the luck of the rows, not of training."
        headline.append(
            Grid(
                title="Ranking",
                note=note,
                headings=headings,
                rows=table,
                right=range(2, len(headings)),
                shown=len(table),
                stacked=True,
                width="whole",
            )
        )
        gaps = ran["difference"].to_numpy()
        ranges = ran.select("difference_low", "difference_high").to_numpy()
        pictures.append(
            Bars(
                title=f"Behind the best, in {by}",
                note="Whiskers are 95% paired bootstrap intervals. One that reaches zero is a tie.",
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
    sections = [Section("The differences", pictures), Section("The record", provenance(command))]
    write_page(Page(f"Models for {quoted(target)}, compared", summary, headline, sections), path)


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
    narrow = others[0]["difference_low"] < others[0]["difference"] / 3
    return (
        f"{sentence}, ahead of {others[0]['name']} by {_gap(others[0])}."
        + " That is a narrow win: try another seed before relying on it." * narrow
    )
