"""The pages for `compare` and `reproduce`."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from plainnet.report.page import Page, inline_svg, provenance, write_page
from plainnet.report.panels import (
    METRICS,
    Bars,
    Grid,
    Panel,
    Picture,
    Section,
    bars,
    quoted,
    signed,
    spelt_metric,
)
from plainnet.support.files import PathLike
from plainnet.support.wording import counted


def write_comparison(ranking: pl.DataFrame, target: str, rows: int, command: str, path: PathLike) -> None:
    """`ranking` is as `compare` returns it."""
    ran, failed = (ranking.filter(pl.col("error").is_null() == wanted) for wanted in (True, False))
    metrics = [name for name in ranking.columns if name in METRICS]
    by, names = METRICS[metrics[0]][:-2], ran["name"].to_list()
    summary = f"{counted(len(ran), 'model')} ran on {rows:,} rows, all scored on the same held-out ones."
    headline: list[Panel] = []
    pictures: list[Panel] = []
    if names:
        tied = ran.filter(pl.col("verdict") == "tied")["name"].to_list()
        summary += f" By {by}, {names[0]} came first"
        summary += f", but these rows cannot tell it from {' or '.join(tied)}." if tied else "."
        table = [
            [row["name"], *(spelt_metric(key, row[key]) for key in metrics), row["verdict"]]
            for row in ran.iter_rows(named=True)
        ]
        headings = ["model", *(METRICS[key] for key in metrics), "verdict"]
        right = range(1, len(metrics) + 1)
        headline.append(
            Grid(title="Ranking", headings=headings, rows=table, right=right, shown=len(table), width="whole")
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
    write_page(Page(f"Models for {quoted(target)}, compared", [summary], headline, sections), path)


def write_reproduction(
    name: str,
    description: str,
    measurements: Sequence[Sequence[str]],
    figures: Mapping[str, Figure],
    command: str,
    path: PathLike,
) -> None:
    """Each of `measurements` is a name, the published figure and the measured one."""
    table = Grid(
        title="Published beside measured",
        headings=["", "published", "measured"],
        rows=measurements,
        right=[1, 2],
        shown=len(measurements),
        width="whole",
    )
    pictures = [
        Picture(
            title=key.replace("-", " ").capitalize(),
            svg=inline_svg(figure),
            width="whole" if figure.get_figwidth() > 7 else "half",
        )
        for key, figure in figures.items()
    ]
    sections = [Section("Pictures", pictures), Section("The record", provenance(command))]
    write_page(Page(f"The {name} experiment, reproduced", [description], [table], sections), path)
