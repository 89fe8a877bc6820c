"""Each encoder as a part of the graph, which does what its `encode` does, step for step.

Beside each is a way to make up values for its columns, on which the graph is checked.
"""

from dataclasses import dataclass
from functools import singledispatch
from itertools import islice
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from plainnet.columns.schema import Schema
from plainnet.encoders.bands import LATEST_SECOND, BandEncoder, Measure
from plainnet.encoders.base import Encoder
from plainnet.encoders.categories import CategoryEncoder, Levels
from plainnet.encoders.codes import HASH_FACTOR, HASH_PRIME, CodeEncoder
from plainnet.encoders.combinations import CombinationEncoder
from plainnet.encoders.dates import DAYS_A_YEAR, EPOCH_WEEKDAY, SECONDS_A_DAY, DateEncoder, DatePart
from plainnet.encoders.exposure import ExposureEncoder
from plainnet.encoders.formulas import LARGEST_RESULT
from plainnet.encoders.gaps import GapEncoder
from plainnet.encoders.generated import GeneratedEncoder, OperandEncoder
from plainnet.encoders.ledgers import KEY_BASE
from plainnet.encoders.numbers import CLIP, LARGEST_SCALED, NumberEncoder, Scaler
from plainnet.encoders.one_hot import OneHotEncoder
from plainnet.encoders.pixels import PixelEncoder
from plainnet.encoders.plan import Plan
from plainnet.encoders.seasons import SeasonEncoder
from plainnet.encoders.series.calendar import CycleEncoder
from plainnet.encoders.series.table import SeriesTable
from plainnet.encoders.sparse import SparseEncoder
from plainnet.encoders.statistics import CrossingStatistics, StatisticsEncoder
from plainnet.encoders.text import TextEncoder
from plainnet.export.onnx.hashes import place_among
from plainnet.export.onnx.levels import level_codes
from plainnet.export.onnx.text import weighted_terms
from plainnet.io.names import distinct_names
from plainnet.support.errors import InputError
from plainnet.support.graph import Graph, Value

OUTPUTS = ("prediction", "probabilities", "quantiles")
EXAMPLE_ROWS = 128

_GAP_SHARE = 0.1
_TRIES = 20_000  # made-up values, among which a few have a rare value's hash
_LOOKALIKES = 2
_MEANINGS = {
    "number": "A number; NaN for a gap.",
    "date": "Unix seconds; NaN for a gap.",
    "category": 'A category; "" for a gap.',
    "text": 'The terms of a text, not the text itself, padded with "".',
}


@dataclass(frozen=True)
class Bag:
    """A stretch of `Rows.sparse`, as each row's few columns. Codes below `first_code` stand for none."""

    width: int
    first_code: int
    codes: Value  # (n, k) int64
    values: Value | None = None  # (n, k); None for ones
    coding: csr_array | None = None  # (codes, width): the columns of each code, in place of `first_code`


def input_names(schema: Schema) -> dict[str, str]:
    """The input for each used column: its own name, unless an output has that."""
    if not schema.columns:
        return {name: name for name in (["image"] if schema.image_shape else ["indices", "values"])}
    columns = [column.name for column in schema.used]
    return dict(zip(columns, distinct_names([*OUTPUTS, "", *columns])[len(OUTPUTS) + 1 :], strict=True))


class GraphRows:
    """The graph's counterpart of `Rows`: a matrix for each dense part, and bags for the sparse one."""

    def __init__(self, graph: Graph, plan: Plan) -> None:
        self.graph, self.schema, self.precision = graph, plan.schema, plan.precision
        self.parts: dict[str, Value] = {}
        self.bags: list[Bag] = []
        self.shared: dict[Any, Value] = {}  # what the layers of several members need only once
        self._names = input_names(plan.schema)
        for encoders in plan.stages:
            matrices = {part: [value] for part, value in self.parts.items()}
            for encoder in encoders:
                if isinstance(found := graph_of(encoder, self), list):
                    self.bags += found
                else:
                    found = graph.cast(found, self.precision) if encoder.part == "numbers" else found
                    matrices.setdefault(encoder.part, []).append(found)
            self.parts = {part: graph.join(values) for part, values in matrices.items()}
        if plan.number_order is not None:
            self.parts["numbers"] = graph.op("Gather", self.parts["numbers"], plan.number_order, axis=1)
        for column in plan.schema.used:  # even one that no encoder has a feature for
            self.column(column.name)

    def column(self, name: str) -> Value:
        """The input for one of the table's columns, as (n, 1), or (n, terms)."""
        kind, given = self.schema.places[name][0], self._names[name]
        if name not in self.shared:
            shape = ["n", f"terms of {given}"] if kind == "text" else ["n"]
            cells = self.graph.input(
                given, np.float64 if kind in ("number", "date") else object, shape, _MEANINGS[kind]
            )
            self.shared[name] = cells if kind == "text" else self.graph.op("Unsqueeze", cells, [1])
        return self.shared[name]


@singledispatch
def graph_of(encoder: Encoder, rows: GraphRows) -> Any:
    """The encoder's matrix or, for the sparse part, its list of bags."""
    raise InputError(f"The {encoder.kind} encoder has no ONNX form.")


@singledispatch
def make_up(encoder: Encoder, columns: dict[str, Any], plan: Plan, rng: np.random.Generator) -> None:
    """Put `EXAMPLE_ROWS` plausible values in `columns`, with gaps and unseen categories among them."""


@graph_of.register
def _(encoder: NumberEncoder, rows: GraphRows) -> Value:
    return _scaled(rows.graph, [rows.column(name) for name in encoder.columns], encoder.scaler)


@make_up.register
def _(encoder: NumberEncoder, columns: dict[str, Any], plan: Plan, rng: np.random.Generator) -> None:
    columns.update(zip(encoder.columns, _made_up_numbers(encoder.scaler, rng), strict=True))


@graph_of.register
def _(encoder: DateEncoder, rows: GraphRows) -> Value:
    pairs = zip(encoder.columns, encoder.parts, strict=True)
    parts = [_date_part(rows.graph, rows.column(name), part) for name, own in pairs for part in own]
    return _scaled(rows.graph, parts, encoder.scaler)


@make_up.register
def _(encoder: DateEncoder, columns: dict[str, Any], plan: Plan, rng: np.random.Generator) -> None:
    days = _made_up_numbers(encoder.scaler, rng)[encoder.firsts]
    columns.update(zip(encoder.columns, days * SECONDS_A_DAY, strict=True))


@graph_of.register
def _(encoder: OperandEncoder, rows: GraphRows) -> Value:
    given = rows.graph.join([rows.column(name) for name in encoder.columns])
    return rows.graph.op("Where", _finite(rows.graph, given), given, encoder.fill)


@graph_of.register
def _(encoder: GeneratedEncoder, rows: GraphRows) -> Value:
    op, results = rows.graph.op, []
    for formula in encoder.formulas:
        left, right = (
            op("Gather", rows.parts["operands"], [encoder.columns.index(name)], axis=1)
            for name in (formula.left, formula.right)
        )
        if formula.operation == "+":
            values = op("Add", left, op("Mul", right, float(formula.constant)))
        elif formula.operation == "×":
            values = op("Mul", left, right)
        else:
            values = op("Div", left, op("Max", right, float(formula.constant)))
        results.append(op("Min", op("Max", values, -LARGEST_RESULT), LARGEST_RESULT))
    return _scaled(rows.graph, results, encoder.scaler)


@graph_of.register
def _(encoder: BandEncoder, rows: GraphRows) -> Value:
    graph, op, positions = rows.graph, rows.graph.op, []
    for bands in encoder.bands:
        given = rows.column(bands.column)
        values = _measured(graph, op("Where", _finite(graph, given), given, bands.fill), bands.measure)
        passed = op("GreaterOrEqual", values, np.append(bands.cuts, np.inf))  # never an empty list
        positions.append(op("Gather", bands.positions, op("ReduceSum", graph.cast(passed, np.int64), [1])))
    return graph.join(positions)


@make_up.register
def _(encoder: BandEncoder, columns: dict[str, Any], plan: Plan, rng: np.random.Generator) -> None:
    """Half of the values are on a cut."""
    for bands in encoder.bands:
        if bands.measure in ("number", "date"):
            values = rng.choice(np.append(bands.cuts, bands.fill), EXAMPLE_ROWS)
            values[::2] *= rng.uniform(0.9, 1.1, EXAMPLE_ROWS // 2)
            columns[bands.column] = np.where(rng.random(EXAMPLE_ROWS) < _GAP_SHARE, np.nan, values)


@graph_of.register
def _(encoder: ExposureEncoder, rows: GraphRows) -> Value:
    """A graph cannot refuse a row, so a negative exposure gives NaN, as a gap does."""
    given = rows.column(encoder.columns[0])
    return rows.graph.op("Where", rows.graph.op("Less", given, 0.0), np.nan, given)


@make_up.register
def _(encoder: ExposureEncoder, columns: dict[str, Any], plan: Plan, rng: np.random.Generator) -> None:
    columns[encoder.columns[0]] = encoder.mean * rng.uniform(0.1, 2, EXAMPLE_ROWS)


@graph_of.register
def _(encoder: GapEncoder, rows: GraphRows) -> Value:
    is_known = _finite(rows.graph, rows.graph.join([rows.column(name) for name in encoder.columns]))
    return rows.graph.op("Where", is_known, 0.0, float(encoder.size))


@graph_of.register
def _(encoder: CategoryEncoder, rows: GraphRows) -> Value:
    return rows.graph.join(_codes(encoder, rows))


@graph_of.register
def _(encoder: CodeEncoder, rows: GraphRows) -> Value:
    graph, op, codes = rows.graph, rows.graph.op, []
    for name, known in zip(encoder.columns, encoder.values, strict=True):
        values = rows.column(name)
        if rows.schema.places[name][0] == "date":
            values = op("Floor", op("Div", values, float(SECONDS_A_DAY)))
        whole = op("And", op("Equal", op("Floor", values), values), op("Less", op("Abs", values), 2.0**53))
        integers = graph.cast(op("Where", whole, values, 2.0**54), np.int64)
        own = place_among(graph, integers, known)
        if rare := encoder.rare.get(name):
            scrambled = op("Mod", op("Mul", op("Mod", integers, HASH_PRIME), HASH_FACTOR), HASH_PRIME)
            places = place_among(graph, op("Mod", scrambled, rare.buckets), rare.hashes)
            is_rare = op("And", op("And", whole, op("Equal", own, 0)), op("Greater", places, 0))
            own = op("Where", is_rare, op("Add", places, len(known)), own)
        codes.append(own)
    return graph.join(codes)


@make_up.register
def _(encoder: CodeEncoder, columns: dict[str, Any], plan: Plan, rng: np.random.Generator) -> None:
    for name, known in zip(encoder.columns, encoder.values, strict=True):
        unit = SECONDS_A_DAY if plan.schema.places[name][0] == "date" else 1
        columns[name][::2] = rng.choice(known, EXAMPLE_ROWS // 2) * unit
        if rare := encoder.rare.get(name):
            tried = known[0] + np.arange(_TRIES, dtype=np.float64)
            lookalikes = tried[rare.places(tried) > 0][:_LOOKALIKES]
            columns[name][-_LOOKALIKES:][: len(lookalikes)] = lookalikes * unit


@graph_of.register
def _(encoder: SeasonEncoder, rows: GraphRows) -> Value:
    graph, op, seconds = rows.graph, rows.graph.op, rows.column(encoder.columns[0])
    days = op("Add", op("Div", seconds, float(SECONDS_A_DAY)), encoder.offset)
    periods = graph.cast(
        op("Where", known := _finite(graph, seconds), op("Floor", op("Div", days, encoder.days)), 0.0),
        np.int64,
    )
    return op("Where", known, op("Add", op("Mod", periods, encoder.seasons), 1), 0)


@graph_of.register
def _(encoder: SeriesTable, rows: GraphRows) -> Value:
    op, (part, column) = rows.graph.op, encoder.season_place
    places = op("Gather", rows.parts[part], column, axis=1)
    if len(encoder.factors):
        codes = op("Gather", rows.parts["codes"], encoder.name_places, axis=1)
        keys = op("ReduceSum", op("Mul", codes, encoder.factors), [1], keepdims=0)
        places = op(
            "Add", op("Mul", rows.graph.position(keys, encoder.keys), encoder.values.shape[1]), places
        )
    return op("Gather", encoder.values.reshape(-1, encoder.width), places)


@make_up.register
def _(encoder: CycleEncoder, columns: dict[str, Any], plan: Plan, rng: np.random.Generator) -> None:
    for name, middle in encoder.typical().items():
        columns[name] = middle + rng.uniform(-400, 400, EXAMPLE_ROWS) * SECONDS_A_DAY


@graph_of.register
def _(encoder: OneHotEncoder, rows: GraphRows) -> list[Bag]:
    return [
        Bag(coding.shape[1], 0, codes, coding=coding)
        for coding, codes in zip(encoder.codings, _codes(encoder, rows), strict=True)
    ]


@make_up.register
def _(encoder: CategoryEncoder, columns: dict[str, Any], plan: Plan, rng: np.random.Generator) -> None:
    for name, own in zip(encoder.columns, encoder.levels, strict=True):
        by_code = _by_code(own)
        columns[name] = [
            by_code[code] for code in (0, -1, *rng.integers(len(by_code), size=EXAMPLE_ROWS - 2))
        ]
        lookalikes = _lookalikes(own)
        columns[name][EXAMPLE_ROWS - len(lookalikes) :] = lookalikes


@graph_of.register
def _(encoder: StatisticsEncoder, rows: GraphRows) -> Value:
    op, crossings = rows.graph.op, encoder.crossings
    first, second = (op("Gather", rows.parts["codes"], columns, axis=1) for columns in crossings.T)
    high = op("Add", first, np.arange(len(crossings), dtype=np.int64) * KEY_BASE)
    return _statistics(rows.graph, op("Add", op("Mul", high, KEY_BASE), second), encoder)


@graph_of.register
def _(encoder: CombinationEncoder, rows: GraphRows) -> Value:
    graph, op, hashing = rows.graph, rows.graph.op, encoder.hash
    salts = op("Gather", hashing.salts, op("Add", rows.parts["codes"], hashing.first_salts))
    sums = [op("ReduceSum", op("Gather", salts, places, axis=1), [1]) for places in encoder.crossed_columns]
    numbers = np.arange(len(sums), dtype=np.int64) * KEY_BASE**2
    return _statistics(graph, op("Add", op("Mod", graph.join(sums), hashing.buckets), numbers), encoder)


def _statistics(graph: Graph, keys: Value, encoder: CrossingStatistics) -> Value:
    values = graph.op("Gather", encoder.values, graph.position(keys, encoder.keys))
    return graph.op("Flatten", graph.op("Sub", values, encoder.center))


@make_up.register
def _(encoder: StatisticsEncoder, columns: dict[str, Any], plan: Plan, rng: np.random.Generator) -> None:
    """Chance alone would seldom hit a pair of levels that training had."""
    by_code = [_by_code(own) for each in plan.of_type(CategoryEncoder) for own in each.levels]
    for row, key in enumerate(rng.choice(encoder.keys, EXAMPLE_ROWS // 2), 2):
        high, second = divmod(key, KEY_BASE)
        for at, code in zip(encoder.crossings[high // KEY_BASE], (high % KEY_BASE, second), strict=True):
            if at < len(by_code):
                columns[encoder.columns[at]][row] = by_code[at][code]


@graph_of.register
def _(encoder: TextEncoder, rows: GraphRows) -> list[Bag]:
    terms, weights = weighted_terms(rows.graph, rows.column(encoder.columns[0]), encoder)
    return [Bag(encoder.width, 1, terms, rows.graph.cast(weights, rows.precision))]


@make_up.register
def _(encoder: TextEncoder, columns: dict[str, Any], plan: Plan, rng: np.random.Generator) -> None:
    """Words are drawn mostly from the commonest, so that some repeat."""
    words = ["Unheardof!", *encoder.terms()[: encoder.readable_words]]
    if encoder.hashes is not None:  # some new words will have a rare one's hash
        words += [f"néw{number}" for number in range(max(len(words), 1000))]
    drawn = [(len(words) * rng.random(rng.integers(1, 12)) ** 6).astype(int) for _ in range(EXAMPLE_ROWS - 1)]
    columns[encoder.columns[0]] = [None, *(" ".join(words[index] for index in row) for row in drawn)]


@graph_of.register
def _(encoder: PixelEncoder, rows: GraphRows) -> Value:
    shape = encoder.shape[: 2 if encoder.shape[2] == 1 else 3]
    return rows.graph.op(
        "Flatten", rows.graph.input("image", np.uint8, ["n", *shape], "Pixels, from 0 to 255.")
    )


@graph_of.register
def _(encoder: SparseEncoder, rows: GraphRows) -> list[Bag]:
    graph = rows.graph
    indices = graph.input("indices", np.int64, ["n", "k"], "Each row's columns, padded with 0.")
    values = graph.input("values", np.float64, ["n", "k"], "Their values, padded with 0.")
    values = graph.op("Where", _finite(graph, values), values, 0.0)
    op, scaled = graph.op, values
    if encoder.factors is not None:
        scaled = op("Mul", values, op("Gather", encoder.factors.astype(np.float64), indices))
    if logs := encoder.logs:
        knees = op("Gather", logs.knees, indices)
        sizes = op("Log", op("Add", op("Div", op("Abs", values), knees), 1.0))
        logged = op("Mul", op("Mul", op("Sign", values), sizes), op("Gather", logs.factors, indices))
        scaled = op("Where", op("Greater", knees, 0.0), logged, scaled)
    return [Bag(encoder.count, 0, indices, graph.cast(scaled, rows.precision))]


def _codes(encoder: CategoryEncoder, rows: GraphRows) -> list[Value]:
    described = {column.name: column for column in rows.schema.used}
    pairs = zip(encoder.columns, encoder.levels, strict=True)
    return [level_codes(rows.graph, rows.column(name), described[name], own) for name, own in pairs]


def _by_code(levels: Levels) -> list[str | None]:
    return ["(a level never seen)", *levels.concealed.levels, None]


def _lookalikes(levels: Levels) -> list[str]:
    """A few made-up cells that have the hash of a rare level, since the model may not know any real one."""
    found: list[str] = []
    for hashed in (levels.by_exact_hash, levels.by_loose_hash):
        tried = (f"Made Üp {number}" for number in range(_TRIES if hashed.codes else 0))
        found += islice(filter(hashed.code, tried), _LOOKALIKES)
    return found


def _finite(graph: Graph, values: Value) -> Value:
    return graph.op("Less", graph.op("Abs", values), np.inf)


def _date_part(graph: Graph, seconds: Value, part: DatePart) -> Value:
    op = graph.op

    def modulo(values: Value, period: float) -> Value:
        """Never negative, unlike the Mod operator's on dates before 1970."""
        return op("Sub", values, op("Mul", op("Floor", op("Div", values, period)), period))

    if part == "hour":
        return op("Div", modulo(seconds, float(SECONDS_A_DAY)), 3600.0)
    days = op("Div", seconds, float(SECONDS_A_DAY))
    if part == "time of year":
        return modulo(op("Div", days, DAYS_A_YEAR), 1.0)
    return modulo(op("Add", op("Floor", days), float(EPOCH_WEEKDAY)), 7.0) if part == "weekday" else days


def _measured(graph: Graph, values: Value, measure: Measure) -> Value:
    if measure == "weekday" or measure == "hour":
        return graph.op("Floor", _date_part(graph, values, measure))
    return _month(graph, values) if measure == "month" else values


def _month(graph: Graph, seconds: Value) -> Value:
    """From 1 to 12, by a table of the 400 years after which the calendar repeats."""
    op = graph.op
    starts = np.arange(np.datetime64("1970-01"), np.datetime64("2370-02")).astype("datetime64[D]").astype(int)
    months = np.repeat(np.arange(len(starts) - 1) % 12 + 1, np.diff(starts)).astype(np.uint8)  # by day
    seconds = op("Min", op("Max", seconds, -LATEST_SECOND), LATEST_SECOND)
    days = graph.cast(op("Floor", op("Div", seconds, float(SECONDS_A_DAY))), np.int64)
    return graph.cast(op("Gather", months, op("Mod", days, len(months))), np.float64)


def _scaled(graph: Graph, columns: list[Value], scaler: Scaler) -> Value:
    """In float64: a timestamp or a price in cents would lose its last digits in float32 before centring."""
    op, given = graph.op, graph.join(columns)
    values = op("Where", _finite(graph, given), given, scaler.fill)
    if scaler.ranked:
        columns = graph.several(len(columns), "Split", values, axis=1)
        for at, (points, scores) in zip(scaler.ranked, scaler.ranks, strict=True):
            columns[at] = graph.interpolate(columns[at], points, scores)
        values = graph.join(columns)
    if scaler.encoding != "raw":
        values = op("Mul", op("Sub", values, scaler.center), scaler.factor)
        values = op("Min", op("Max", values, -LARGEST_SCALED), LARGEST_SCALED)
    elif not scaler.factor.all():
        values = op("Where", scaler.factor > 0, values, scaler.fill)
    if scaler.clips:
        values = op("Div", values, op("Sqrt", op("Add", 1.0, op("Div", op("Mul", values, values), CLIP**2))))
    return values


def _made_up_numbers(scaler: Scaler, rng: np.random.Generator) -> np.ndarray:
    spread = 0.1 * np.abs(scaler.fill) + 0.1
    if scaler.encoding != "raw":
        np.divide(1.5, scaler.factor, out=spread, where=scaler.factor > 0)
    values = rng.normal(scaler.fill[:, None], spread[:, None], (len(spread), EXAMPLE_ROWS))
    for at, (points, _) in zip(scaler.ranked, scaler.ranks, strict=True):
        values[at] = np.interp(rng.uniform(0, len(points), EXAMPLE_ROWS), np.arange(len(points)), points)
    return np.where(rng.random(values.shape) < _GAP_SHARE, np.nan, values)
