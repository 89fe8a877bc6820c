"""The page for `drift`: which columns have changed, and each of those beside what training had."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, pairwise

import numpy as np

from plainnet.evaluation.drift import Drift
from plainnet.evaluation.drift_effects import cuts_of
from plainnet.evaluation.drift_predictions import most_moved, usual_predictions
from plainnet.model.ensemble import Ensemble
from plainnet.model.record import Distributions
from plainnet.report.page import Page, provenance, write_page
from plainnet.report.panels import Bars, Grid, Panel, Section, bars, clipped, percent, quoted
from plainnet.report.style import BLUE, ORANGE
from plainnet.support.files import PathLike
from plainnet.support.wording import counted, number
from plainnet.training.profile import levels_of, measured_columns

_MOST_PICTURES, _MOST_LISTED, _BANDS = 12, 500, 4
_COLOURS = {"then": BLUE, "now": ORANGE}
_FLOAT32_SECONDS = 128  # by which a stored date may fall short, and so land on the day before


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
        drift.movement,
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
            width="whole",
        )
        for title, frame in (("Columns that have drifted", drifted), ("Unchanged columns", others))
        if len(frame)
    ]
    pictures = [
        _shares(model, trained, drift, name) for name in drifted["column"][:_MOST_PICTURES] if trained
    ]
    sections = [
        Section("Then and now", [*_predictions(model, drift), *pictures]),
        Section("The rest", [*tables[1:], *provenance(command)]),
    ]
    title = f"Drift in {counted(count, 'column')}" if count else "No drift"
    if drift.predictions and not count:
        title = "Drift in the predictions"
    write_page(Page(title, list(filter(None, summary)), tables[:1], sections), path)


def _then_and_now(
    title: str, note: str, pairs: Mapping[str, np.ndarray], spell: Callable[[float], str]
) -> Panel:
    """Two bars for each label. Each of the `pairs` is (2,): then, and now."""
    values = np.concatenate(list(pairs.values()))
    labels = [f"{label}, {when}" for label in pairs for when in _COLOURS]
    drawn = zip(bars(labels, values, list(map(spell, values))), cycle(_COLOURS.values()))
    return Bars(
        title=title,
        note=note,
        bars=[replace(bar, colour=colour) for bar, colour in drawn],
        shown=len(labels),
        legend=[(_COLOURS["then"], "then: in training"), (_COLOURS["now"], "now: in the new rows")],
    )


def _predictions(model: Ensemble, drift: Drift) -> list[Panel]:
    if (usual := usual_predictions(model)) is None or (now := drift.predicted) is None:
        return []
    at, target = most_moved(model, usual, now), model.target
    pairs = {
        "mean": np.array([usual.means[at], now.means[at]]),
        "deviation": np.array([usual.deviations[at], now.deviations[at]]),
    }
    what = "predictions for" if target.is_regression else "probabilities of"
    note = f"Of the {what} {quoted(target.output_names[at])}. A change in a column matters if it moves these."
    return [_then_and_now("The predictions", note, pairs, partial(number, digits=3))]


def _shares(model: Ensemble, trained: Distributions, drift: Drift, name: str) -> Panel:
    columns = measured_columns(model.schema)
    at = [each for each, _ in columns].index(name)
    kind, cuts = columns[at][1], cuts_of(trained, at)
    counts = np.array([trained.counts[at], drift.seen[name].counts])  # (2, cells)
    rows = np.array([trained.rows, drift.rows])
    if kind == "category":
        groups = _by_level(counts, cuts, levels_of(model)[name].levels)
    else:
        groups = _by_band(counts, cuts, kind)
    groups["empty"] = rows - counts.sum(axis=1)
    what = {"text": "length in characters", "image": "brightness", "sparse": "entries"}.get(kind, "value")
    shares = {label: own / rows for label, own in groups.items() if own.any()}
    return _then_and_now(clipped(name), f"The share of rows by {what}.", shares, percent)


def _by_level(counts: np.ndarray, codes: np.ndarray, levels: Sequence[str]) -> dict[str, np.ndarray]:
    """(2,) counts for each of the commonest levels, and for the rest."""
    shown = np.argsort(-counts[0, 1 : 2 * len(codes) : 2], kind="stable")[:_BANDS]
    groups = {quoted(clipped(levels[int(codes[each]) - 1], 40)): counts[:, 2 * each + 1] for each in shown}
    others = counts[:, :-1].sum(axis=1) - sum(groups.values())
    return groups | {"other levels": others, "new levels": counts[:, -1]}


def _by_band(counts: np.ndarray, cuts: np.ndarray, kind: str) -> dict[str, np.ndarray]:
    """(2,) counts for a few bands of the training range, and for either side. A label gives both ends."""
    if not len(cuts):
        return {"not empty": counts.sum(axis=1)}
    ends = np.unique(np.linspace(0, len(cuts) - 1, _BANDS + 1).round().astype(int))
    names = _spelt_cuts(cuts[ends], kind)
    bands = [f"{'over ' if at else ''}{low} to {high}" for at, (low, high) in enumerate(pairwise(names))]
    labels = [f"below {names[0]}", *(bands or names), f"over {names[-1]}"]
    # Cut k has the cell 2k + 1. The first band starts with its lower cut, and each ends with its upper one.
    parts = np.split(counts, [1, *(2 * ends[1 if bands else 0 :] + 2)], axis=1)
    return {label: part.sum(axis=1) for label, part in zip(labels, parts, strict=True)}


def _spelt_cuts(cuts: np.ndarray, kind: str) -> list[str]:
    """Numbers in full, so that a label is true of every row in its band; and days, if those differ."""
    if kind != "date":
        return [f"{float(str(cut)):,.12g}" for cut in cuts]  # a float32 prints no more digits than it has
    moments = cuts.astype(np.int64).astype("datetime64[s]")
    days = [str(moment + _FLOAT32_SECONDS)[:10] for moment in moments]
    return days if len(set(days)) == len(days) else [str(moment).replace("T", " ") for moment in moments]
