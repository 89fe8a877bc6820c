"""Panels for an additive model: each column's curve, and the card that they make up."""

from collections.abc import Sequence

import numpy as np

from plainnet.evaluation.scorecard import (
    BASE,
    Curve,
    is_additive,
    meaning_of_total,
    read_curves,
    written_points,
)
from plainnet.model.ensemble import Ensemble
from plainnet.model.points import columns_without_bands
from plainnet.report import charts
from plainnet.report.page import inline_svg
from plainnet.report.panels import Bars, Grid, Panel, Picture, bars, clipped, quoted, signed

_MOST_CURVES, _MOST_LEVELS, _MOST_CARD_CELLS = 100, 60, 5_000


def curve_panels(model: Ensemble, names: Sequence[str]) -> list[Panel]:
    """None unless the model is additive. `names` are those of its classes or targets, as they are shown."""
    if not is_additive(model):
        return []
    base, curves = read_curves(model)
    if not curves:
        return []
    outputs = names[1:] if model.target.is_binary else names
    spans = np.array([np.ptp(curve.points, axis=0) for curve in curves])  # (curves, outputs)
    widest_first = np.argsort(-spans.max(axis=1), kind="stable")[:_MOST_CURVES]
    # Several targets may have different units. Classes share theirs.
    count = 1 if model.target.is_regression else len(charts.SERIES_COLOURS)
    drawn = sorted(np.argsort(-spans.sum(axis=0), kind="stable")[:count].tolist())
    heights = np.concatenate([curve.points[:, drawn] for curve in curves])
    limits = np.array([heights.min(), heights.max()])
    panels = [
        _level_panel(curve, outputs) if curve.starts is None else _step_panel(curve, outputs, drawn, limits)
        for curve in (curves[at] for at in widest_first)
    ]
    return [*panels, _card_panel(model, base, curves, names, outputs)]


def _step_panel(curve: Curve, outputs: Sequence[str], drawn: list[int], limits: np.ndarray) -> Panel:
    """`drawn` are the outputs that get a line. All the curves share the `limits`."""
    points, legend = curve.points[:, drawn], []
    if len(outputs) > 1:
        legend = list(zip(charts.SERIES_COLOURS, (clipped(outputs[at]) for at in drawn), strict=False))
        note = f"Each step is a band. The lines are for {len(drawn)} of the {len(outputs)} cards."
    elif np.ptp(values := points[:-1, 0]):
        most, fewest = values.argmax(), values.argmin()
        note = (
            f"Most points: {curve.bands[most]} ({signed(values[most], 4)}). "
            f"Fewest: {curve.bands[fewest]} ({signed(values[fewest], 4)}). "
            f"A gap gets {signed(points[-1, 0], 4)}."
        )
    else:
        note = f"Its value makes no difference. A gap gets {signed(points[-1, 0], 4)}."
    figure = charts.steps(curve.starts or [], points, limits)
    return Picture(
        title=f"Points for {clipped(curve.name)}", note=note, svg=inline_svg(figure), legend=legend
    )


def _level_panel(curve: Curve, outputs: Sequence[str]) -> Panel:
    """Of several outputs, the one that the column moves most."""
    output = int(np.ptp(curve.points, axis=0).argmax())
    points = curve.points[:, output]
    strongest = np.argsort(-np.abs(points[:-2]), kind="stable")[:_MOST_LEVELS]
    shown = [-1, -2, *strongest]  # a gap, and any other level, come first
    notes = [f"On the card for {quoted(outputs[output])}."] if len(outputs) > 1 else []
    if len(shown) < len(points):
        notes.append(f"The {_MOST_LEVELS} strongest of {len(points) - 2:,} levels.")
    labels, texts = [clipped(curve.bands[at]) for at in shown], [signed(points[at], 4) for at in shown]
    return Bars(
        title=f"Points for {clipped(curve.name)}",
        note=" ".join(notes),
        bars=bars(labels, points[shown], texts),
    )


def _card_panel(
    model: Ensemble, base: np.ndarray, curves: list[Curve], names: Sequence[str], outputs: Sequence[str]
) -> Panel:
    lines = [(BASE, "every row", base)]
    lines += [(curve.name, *line) for curve in curves for line in zip(curve.bands, curve.points, strict=True)]
    most_rows = max(1, _MOST_CARD_CELLS // len(outputs))
    names_and_bands = [[clipped(name), clipped(band)] for name, band, _ in lines[:most_rows]]
    by_output = map(written_points, np.array([points for *_, points in lines[:most_rows]]).T)
    rows = [[*cells, *points] for cells, *points in zip(names_and_bands, *by_output, strict=True)]
    meaning = meaning_of_total(model.target, list(map(quoted, names)))
    notes = [f"Add up the points of a row's one band in each column. {meaning}"]
    if unbanded := columns_without_bands(model.leader.plan):
        notes.append(
            f"The total also has the points of {', '.join(map(quoted, unbanded))}, which no card can list."
        )
    if len(lines) > most_rows:
        notes.append(f"These are the first {most_rows:,} of {len(lines):,} lines; scorecard has them all.")
    headings = ["points"] if len(outputs) == 1 else list(map(clipped, outputs))
    return Grid(
        title="The scorecard",
        note=" ".join(notes),
        headings=["column", "band", *headings],
        rows=rows,
        right=range(2, 2 + len(outputs)),
        width="whole",
    )
