"""An additive model as a table of points. It is read from the weights, so it has the same answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import pairwise

import numpy as np
import polars as pl

from plainnet.columns.schema import Column
from plainnet.encoders.bands import LATEST_SECOND, BandEncoder, Bands, Measure
from plainnet.encoders.categories import CategoryEncoder, Levels
from plainnet.encoders.gaps import GapEncoder
from plainnet.io.names import distinct_names
from plainnet.io.notation import CLOCK_UNITS
from plainnet.model.ensemble import Ensemble
from plainnet.model.points import PointUnits, columns_without_bands
from plainnet.model.target import Target
from plainnet.model.terms import Terms
from plainnet.support.errors import require
from plainnet.support.wording import either, listed

BASE, MISSING, OTHER, ANY = "(base)", "(missing)", "(any other)", "(any value)"

_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_CYCLES = {"month": dict(enumerate(_MONTHS.split(), 1)), "weekday": dict(enumerate(_WEEKDAYS.split()))}
_FLOAT32_NOISE = 1e-5  # of an output


@dataclass(frozen=True)
class Curve:
    """The part of a card for one number, one category, or one measure of a date."""

    name: str  # on the card
    column: str  # the user's column behind it
    bands: list[str]  # in words. The last is for a gap.
    points: np.ndarray  # (bands, outputs)
    starts: list[str] | None = None  # but for a category: where each band starts, and "" if it has no start


def is_additive(model: Ensemble) -> bool:
    """Whether it is one network with no hidden layer, which reads each number as its band."""
    network, plan = model.leader.network, model.leader.plan
    is_one_sum = len(model.members) == 1 and not network.hidden and not network.trees
    return is_one_sum and model.record.settings.get("numeric_encoding") == "banded" and not plan.stages[1]


def scorecard(model: Ensemble) -> pl.DataFrame:
    """`column`, `band` and `points`; and `output`, if there is a card for each of several."""
    _require_a_card(model)
    base, curves = read_curves(model)
    columns = [BASE, *(curve.name for curve in curves for _ in curve.bands)]
    bands = ["every row", *(band for curve in curves for band in curve.bands)]
    points = np.vstack([base, *(curve.points for curve in curves)])  # (bands, outputs)
    card = pl.DataFrame({"column": columns, "band": bands})
    if model.target.outputs == 1:
        return card.with_columns(points=points[:, 0])
    outputs = enumerate(model.target.output_names)
    return pl.concat(card.with_columns(points=points[:, at], output=pl.lit(name)) for at, name in outputs)


def _require_a_card(model: Ensemble) -> None:
    how = either("hidden_layer_sizes=()", "--model additive")
    require(model.schema.has_plain_columns, "A scorecard needs a table of numbers, dates or categories.")
    require(
        is_additive(model),
        f"Only an additive model has a scorecard. Fit one with {how}, and leave the recipe and the encodings "
        "as they are. One that an earlier release trained needs a new fit.",
    )
    unbanded = columns_without_bands(model.leader.plan)
    ignore = either('column_types={name: "ignored"}', "--drop")
    require(
        not unbanded,
        f"A scorecard has no bands for {listed(unbanded)}: not for texts, images or one-hot categories. Fit "
        f"again with {ignore}, or read each as a category with the default encoding.",
    )


def meaning_of_total(target: Target, names: Sequence[str]) -> str:
    """A sentence on what a row's points add up to. `names` are those of the predicted values, as shown."""
    if target.is_binary:
        return f"The total is the log odds of {names[1]}, whose probability is 1 / (1 + exp(−total))."
    if target.is_multilabel:
        return "Each label's total is its log odds, and its probability is 1 / (1 + exp(−total))."
    if target.is_multiclass:
        return "The class with the highest total is predicted. Probabilities are in proportion to exp(total)."
    prediction = "exp(total)" if target.objective.link == "exp" else "the total"
    times_exposure = " times the exposure" if target.exposure else ""
    return f"The prediction is {prediction}{times_exposure}."


def written_points(points: np.ndarray) -> list[str]:
    """With all their digits, and as many decimals each, so that a column of them lines up."""
    written = [np.format_float_positional(value, trim="-") for value in points]
    decimals = max(len(text.partition(".")[2]) for text in written)
    return [f"{value:.{decimals}f}" for value in points]


def read_curves(model: Ensemble) -> tuple[np.ndarray, list[Curve]]:
    """An additive model's (outputs,) base points, and its curves in the order of the columns."""
    plan, units = model.leader.plan, PointUnits.of(model.target)
    terms = Terms.of(model.leader).centred(plan.inputs.knots)

    def in_points(values: np.ndarray, shift: np.ndarray | float = 0.0) -> np.ndarray:
        """Round points come back round from float32. Those that `partial_fit` has moved stay as they are."""
        points = values * units.factor + shift
        is_round = np.abs(units.rounded(points) - points) <= _FLOAT32_NOISE * units.factor
        return np.where(is_round, units.rounded(points), points)[..., : model.target.outputs]

    # The flags for gaps are the first features that are not embedded.
    sizes = {name: encoder.size for encoder in plan.of_type(GapEncoder) for name in encoder.columns}
    gap_terms = {name: size * slope for (name, size), slope in zip(sizes.items(), terms.slopes, strict=False)}
    all_bands = [bands for encoder in plan.of_type(BandEncoder) for bands in encoder.bands]
    columns = {column.name: column for column in model.schema.used}
    curves = []
    for bands, values in zip(all_bands, terms.curves, strict=True):
        gap = gap_terms.pop(bands.column, np.zeros_like(terms.base))  # a date's counts once
        curves.append(_banded_curve(bands, columns[bands.column], in_points(values), in_points(gap)))
    for (name, levels), values in zip(_embedded_categories(model), terms.levels, strict=True):
        curves.append(_category_curve(name, levels, in_points(values)))
    place = {name: at for at, name in enumerate(columns)}
    curves.sort(key=lambda curve: place[curve.column])
    return in_points(terms.base, units.shift), _named_apart(curves)


def _named_apart(curves: list[Curve]) -> list[Curve]:
    """A user's column may be called "day (month)" too."""
    names = distinct_names([BASE, *(curve.name for curve in curves)])[1:]
    return [replace(curve, name=name) for curve, name in zip(curves, names, strict=True)]


def _embedded_categories(model: Ensemble) -> Iterator[tuple[str, Levels]]:
    for encoder in model.leader.plan.of_type(CategoryEncoder):
        if encoder.part == "codes":
            yield from zip(encoder.columns, encoder.levels, strict=True)


def _category_curve(name: str, levels: Levels, points: np.ndarray) -> Curve:
    """`points` has a row for each code."""
    bands = [f'"{level}"' if level in (MISSING, OTHER) else level for level in levels.levels]
    codes = [*range(1, len(bands) + 1), 0, levels.gap_code]
    return Curve(name, name, [*bands, OTHER, MISSING], points[codes])


def _banded_curve(bands: Bands, column: Column, points: np.ndarray, gap: np.ndarray) -> Curve:
    """`points` has a row for each of the encoder's bands. Neighbours with the same points become one."""
    changes = np.flatnonzero(np.diff(points[: len(bands.cuts) + 1], axis=0).any(axis=1))
    cuts = bands.cuts[changes].tolist()
    if bands.measure in _CYCLES:
        words, starts = _cycle_bands(cuts, _CYCLES[bands.measure])
    else:
        written = [_written(cut, bands.measure, column) for cut in cuts]
        starts, words = ["", *written], _ranges([cut + _unit(column) for cut in written], bands.measure)
    if column.zoned and cuts:
        words = [f"{band}, in UTC" for band in words]
    kept = points[[0, *(changes + 1)]]
    return Curve(bands.name, bands.column, [*words, MISSING], np.vstack([kept, gap]), starts)


def _ranges(cuts: list[str], measure: Measure) -> list[str]:
    """The bands between these cuts, in words."""
    if not cuts:
        return [ANY]
    below, onwards = ("under", "up") if measure == "number" else ("before", "on")
    between = [f"from {low} to {below} {high}" for low, high in pairwise(cuts)]
    return [f"{below} {cuts[0]}", *between, f"from {cuts[-1]} {onwards}"]


def _cycle_bands(cuts: list[float], names: dict[int, str]) -> tuple[list[str], list[str]]:
    """The runs of months or weekdays between these cuts, in words; and the short name of each one's first."""
    edges = [min(names), *map(int, cuts), max(names) + 1]
    words = [
        names[start] if end == start + 1 else f"{names[start]} to {names[end - 1]}"
        for start, end in pairwise(edges)
    ]
    return words, [names[start][:3] for start in edges[:-1]]


def _written(cut: float, measure: Measure, column: Column) -> str:
    """A cut with all its digits."""
    if measure == "date":
        return str(np.datetime64(int(cut), "s")).removesuffix("T00:00:00").replace("T", " ")
    if measure == "hour":
        return f"{int(cut):02d}:00"
    if column.unit in CLOCK_UNITS and abs(cut) < LATEST_SECOND:  # a time of day or a duration, in seconds
        return str(timedelta(seconds=cut))
    return repr(cut).removesuffix(".0")


def _unit(column: Column) -> str:
    """What follows a number that is in the unit of the column's cells."""
    is_shown = column.unit and column.unit not in CLOCK_UNITS and not column.shares
    return f" {column.unit}" if is_shown else ""
