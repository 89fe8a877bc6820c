"""The feature plan as a graph: what `FeaturePlan.encode` does, step for step."""

import unicodedata
from dataclasses import dataclass, field

import numpy as np

from plainnet.columns.categories import level
from plainnet.columns.schema import Column, Schema
from plainnet.encoders.categories import CategoryEncoder
from plainnet.encoders.dates import DAYS_A_YEAR, EPOCH_WEEKDAY, SECONDS_A_DAY, DatePart
from plainnet.encoders.numbers import CLIP, LARGEST_SCALED, NumberEncoder
from plainnet.encoders.plan import FeaturePlan
from plainnet.encoders.statistics import KEY_BASE, LevelStatistics
from plainnet.export.onnx.graph import Graph, Value
from plainnet.export.onnx.text import weighted_terms
from plainnet.io.cells import CATEGORY_GAPS
from plainnet.io.names import distinct_names

OUTPUTS = ("prediction", "probabilities", "quantiles")

_MEANINGS = {
    "number": "A number; NaN for a gap.",
    "date": "Unix seconds; NaN for a gap.",
    "category": 'A category; "" for a gap.',
    "text": 'The terms of a text, not the text itself, padded with "".',
}
_TRUTHS = [form for word in ("true", "false", "yes", "no") for form in (word, word.title(), word.upper())]


@dataclass(frozen=True)
class Bag:
    """A stretch of `Rows.sparse`, as each row's few columns. Codes below `first_code` stand for none."""

    width: int
    first_code: int
    codes: Value  # (n, k) int64
    values: Value | None = None  # (n, k); None for ones


@dataclass
class Encoded:
    """The graph's counterpart of `Rows`."""

    numbers: Value | None = None
    codes: Value | None = None
    pixels: Value | None = None  # their values, not bytes
    bags: list[Bag] = field(default_factory=list)


def input_names(schema: Schema) -> dict[str, str]:
    """The input for each used column: its own name, unless an output has that."""
    if not schema.columns:
        return {name: name for name in (["image"] if schema.image_shape else ["indices", "values"])}
    columns = [column.name for column in schema.used]
    return dict(zip(columns, distinct_names([*OUTPUTS, "", *columns])[len(OUTPUTS) + 1 :], strict=True))


def encode(graph: Graph, plan: FeaturePlan, dtype: type) -> Encoded:
    schema, encoded = plan.schema, Encoded()
    names = input_names(schema)

    def given(column: str, kind: str) -> Value:
        """(n, 1), or (n, terms)."""
        if kind == "text":
            return graph.input(names[column], object, ["n", f"terms of {names[column]}"], _MEANINGS[kind])
        cells = graph.input(
            names[column], object if kind == "category" else np.float64, ["n"], _MEANINGS[kind]
        )
        return graph.op("Unsqueeze", cells, [1])

    if plan.numbers:
        columns = [given(name, "number") for name in schema.names("number")]
        for name, parts in zip(schema.names("date"), plan.date_parts, strict=True):
            seconds = given(name, "date")
            columns += [_date_part(graph, seconds, part) for part in parts]
        encoded.numbers = graph.cast(_numbers(graph, graph.join(columns), plan.numbers), dtype)

    categories = zip(
        (column for column in schema.used if column.type == "category"), plan.categories, strict=True
    )
    codes = [graph.look_up(given(c.name, "category"), spellings(c, encoder)) for c, encoder in categories]
    if plan.inputs.levels:
        encoded.codes = graph.join(codes)
        if plan.statistics:
            statistics = _statistics(graph, encoded.codes, plan.statistics)
            encoded.numbers = graph.join([encoded.numbers, statistics]) if encoded.numbers else statistics
    else:
        pairs = zip(plan.one_hot_widths, codes, strict=True)
        encoded.bags += [Bag(width, plan.first_one_hot_code, each) for width, each in pairs]

    for name, text in zip(schema.names("text"), plan.texts, strict=True):
        terms, weights = weighted_terms(graph, given(name, "text"), text)
        encoded.bags.append(Bag(text.width, 1, terms, graph.cast(weights, dtype)))

    if schema.image_shape is not None and plan.pixel_values is not None:
        shape = schema.image_shape[: 2 if schema.image_shape[2] == 1 else 3]
        pixels = graph.op("Flatten", graph.input("image", np.uint8, ["n", *shape], "Pixels, from 0 to 255."))
        encoded.pixels = graph.op("Gather", plan.pixel_values.astype(dtype), graph.cast(pixels, np.int32))

    if schema.width:
        indices = graph.input("indices", np.int64, ["n", "k"], "Each row's columns, padded with 0.")
        values = graph.input("values", np.float64, ["n", "k"], "Their values, padded with 0.")
        values = graph.op("Where", _finite(graph, values), values, 0.0)
        if plan.sparse_factors is not None:
            values = graph.op(
                "Mul", values, graph.op("Gather", plan.sparse_factors.astype(np.float64), indices)
            )
        encoded.bags.append(Bag(schema.width, 0, indices, graph.cast(values, dtype)))
    return encoded


def spellings(column: Column, encoder: CategoryEncoder) -> dict[str, int]:
    """The code of each level, and of the usual other ways of writing it, as `predict` would read them.

    ONNX cannot trim or normalise a string, so these have to be listed.
    """
    forms = [*sorted(CATEGORY_GAPS), *_TRUTHS, "0", "1", "0.0", "1.0"]
    for name in encoder.levels:
        forms += [name, unicodedata.normalize("NFD", name), name.replace(" ", "\xa0")]
        if name.lstrip("-").isdigit():
            forms += [
                digits + end for digits in (name, name.lstrip("0") or "0") for end in ("", ".0", ",0", ".00")
            ]
    padded = list(dict.fromkeys(each for form in forms for each in (form, f" {form}", f"{form} ")))
    codes = encoder.encode([level(form, column) for form in padded])
    return {form: int(code) for form, code in zip(padded, codes, strict=True) if code or not form}


def _statistics(graph: Graph, codes: Value, statistics: LevelStatistics) -> Value:
    op, crossings = graph.op, statistics.crossings
    first, second = (op("Gather", codes, columns, axis=1) for columns in crossings.T)
    high = op("Add", first, np.arange(len(crossings), dtype=np.int64) * KEY_BASE)
    positions = graph.position(op("Add", op("Mul", high, KEY_BASE), second), statistics.keys)
    return op("Flatten", op("Sub", op("Gather", statistics.values, positions), statistics.center))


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


def _numbers(graph: Graph, given: Value, encoder: NumberEncoder) -> Value:
    """In float64: a timestamp or a price in cents would lose its last digits in float32 before centring."""
    op, present = graph.op, _finite(graph, given)
    values = op("Where", present, given, encoder.fill)
    if encoder.encoding != "raw":
        values = op("Mul", op("Sub", values, encoder.center), encoder.factor)
        values = op("Min", op("Max", values, -LARGEST_SCALED), LARGEST_SCALED)
    if encoder.encoding in ("robust", "piecewise"):
        values = op("Div", values, op("Sqrt", op("Add", 1.0, op("Div", op("Mul", values, values), CLIP**2))))
    parts = [op("Gather", values, encoder.order, axis=1)]
    if len(encoder.flagged):
        parts.append(graph.cast(op("Not", op("Gather", present, encoder.flagged, axis=1)), np.float64))
    return graph.join(parts)
