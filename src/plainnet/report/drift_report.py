"""The page for `drift`: which columns have changed, and each of those beside what training had."""

from typing import Any

import numpy as np

from plainnet.evaluation.drift import Drift
from plainnet.model.ensemble import Ensemble
from plainnet.model.record import Distributions
from plainnet.report.page import Page, provenance, write_page
from plainnet.report.panels import Bars, Grid, Panel, Section, bars, clipped, percent, quoted
from plainnet.support.files import PathLike
from plainnet.support.wording import counted, number
from plainnet.training.profile import levels_of, measured_columns

_MOST_PICTURES, _MOST_LISTED, _BANDS = 12, 500, 4


def write_drift(model: Ensemble, drift: Drift, command: str, path: PathLike) -> None:
    drifted, others = (drift.columns.filter(drifted=wanted).head(_MOST_LISTED) for wanted in (True, False))
    count, trained = int(drift.columns["drifted"].sum()), model.record.distributions
    summary = [
        f"{counted(drift.rows, 'new row')} {'was' if drift.rows == 1 else 'were'} compared with the "
        "training rows. "
        + (
            f"Of {counted(len(drift.columns), 'column')}, {count:,} changed by more than chance explains. "
            "Check how those are collected; if the change is real, train again on recent rows."
            if count
            else "No column changed by more than chance explains."
        ),
        drift.predictions or "",
        "This model has no summary of its training rows, so only gross changes can be found."
        * (trained is None),
    ]
    tables = [
        Grid(
            title=title,
            note="The score, from 0 to 1, is a change's size times how much the model relies on the column.",
            headings=["column", "score", "what was found"],
            rows=[[clipped(name), f"{score:.3f}", reason] for name, score, _, reason in frame.rows()],
            right=[1],
            stacked=True,
            width="whole",
        )
        for title, frame in (("Columns that have drifted", drifted), ("Unchanged columns", others))
        if len(frame)
    ]
    pictures = [
        _shares(model, trained, drift, name) for name in drifted["column"][:_MOST_PICTURES] if trained
    ]
    sections = [Section("Then and now", pictures), Section("The rest", [*tables[1:], *provenance(command)])]
    title = f"Drift in {counted(count, 'column')}" if count else "No drift"
    if drift.predictions and not count:
        title = "Drift in the predictions"
    write_page(Page(title, list(filter(None, summary)), tables[:1], sections), path)


def _shares(model: Ensemble, trained: Distributions, drift: Drift, name: str) -> Panel:
    columns = measured_columns(model.schema)
    at = [each for each, _ in columns].index(name)
    kind, cuts = columns[at][1], trained.cuts[at][~np.isnan(trained.cuts[at])]
    counts, rows = (
        np.array([trained.counts[at], drift.seen[name].counts]),
        np.array([trained.rows, drift.rows]),
    )
    if kind == "category":
        shown = np.argsort(-counts[0, 1 : 2 * len(cuts) : 2], kind="stable")[:_BANDS]
        levels = levels_of(model)[name].levels
        groups = {quoted(clipped(levels[int(cuts[each]) - 1], 40)): counts[:, 2 * each + 1] for each in shown}
        groups |= {
            "other levels": counts[:, :-1].sum(axis=1) - sum(groups.values()),
            "new levels": counts[:, -1],
        }
    else:
        spell = (lambda value: str(np.datetime64(int(value), "s"))[:10]) if kind == "date" else number
        ends: Any = (
            np.unique(np.linspace(0, len(cuts) - 1, _BANDS + 1).round().astype(int)[1:]) if len(cuts) else []
        )
        labels = (
            [f"below {spell(cuts[0])}", *(f"up to {spell(cuts[end])}" for end in ends)] if len(cuts) else []
        )
        parts = np.split(counts, [1, *(2 * end + 2 for end in ends)][: len(labels)], axis=1)
        groups = {label: part.sum(axis=1) for label, part in zip([*labels, "higher"], parts, strict=True)}
    groups["empty"] = rows - counts.sum(axis=1)
    pairs = [
        (f"{label}, {when}", share)
        for label, own in groups.items()
        if own.any()
        for when, share in zip(("then", "now"), own / rows, strict=True)
    ]
    shares = np.array([share for _, share in pairs])
    what = {"text": "length in characters", "image": "brightness", "sparse": "entries"}.get(kind, "value")
    return Bars(
        title=clipped(name),
        note=f"The share of rows by {what}, in training (then) and in the new rows (now).",
        bars=bars([label for label, _ in pairs], shares, [percent(share) for share in shares]),
        shown=len(pairs),
    )
