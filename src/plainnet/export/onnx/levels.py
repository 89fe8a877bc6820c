"""A category's code in ONNX. It cannot take the spaces out of a string, so usual spellings are listed."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from plainnet.columns.categories import TRUTH_WORDS, level
from plainnet.columns.schema import Column
from plainnet.encoders.categories import Levels
from plainnet.io.cells import CATEGORY_GAPS
from plainnet.support.graph import Graph, Value

# Where a space is often left out or put in: at a space, and between a letter and a digit.
_BREAK = re.compile(r" |(?<=[a-z])(?=[0-9])|(?<=[0-9])(?=[a-z])")
_MOST_BREAKS = 8  # of one level that are tried


def level_codes(graph: Graph, cells: Value, column: Column, levels: Levels) -> Value:
    """(n, 1) int64: the code of a cell as it is written or, failing that, in lower case."""
    exact = graph.look_up(cells, _exact_spellings(column, levels))
    loose = graph.look_up(_in_lower_case(graph, cells), _loose_spellings(levels))
    return graph.op("Where", graph.op("Equal", exact, 0), loose, exact)


def _in_lower_case(graph: Graph, cells: Value) -> Value:
    """Only the letters A to Z change, since C is the one locale that every system has."""
    # The operator takes a single row that is not empty, so one string is added and then dropped.
    row = graph.op("Reshape", graph.op("Concat", np.array([["x"]], object), cells, axis=0), [1, -1])
    lowered = graph.op("StringNormalizer", row, case_change_action="LOWER", is_case_sensitive=1, locale="C")
    return graph.op("Slice", graph.op("Reshape", lowered, [-1, 1]), [1], [np.iinfo(np.int64).max])


def _exact_spellings(column: Column, levels: Levels) -> dict[str, int]:
    """The code of each level, and of the usual other ways of writing it, as `predict` would read them."""
    forms = [*sorted(CATEGORY_GAPS), "0.0", "1.0", *(each for pair in column.value_labels for each in pair)]
    for name in levels.levels:
        forms += [name, unicodedata.normalize("NFD", name), name.replace(" ", "\xa0")]
        if name.lstrip("-").isdigit():
            bare = name.lstrip("0") or "0"
            forms += [digits + end for digits in (name, bare) for end in ("", ".0", ",0", ".00")]
        elif not name.isascii():
            forms += [name.lower(), name.upper(), name.title()]
    codes = {form: levels.code(level(form, column)) for each in forms for form in _padded(each)}
    return {form: code for form, code in codes.items() if code or not form}


def _loose_spellings(levels: Levels) -> dict[str, int]:
    """The same for cells in lower case, with one space more or less than a level, or with none."""
    forms = []
    for name in (*TRUTH_WORDS, *map(str.lower, levels.levels)):
        forms += [*_padded(name), name.replace(" ", "")]
        for found in list(_BREAK.finditer(name))[:_MOST_BREAKS]:
            before, after = name[: found.start()], name[found.end() :]
            forms += [before + after, f"{before}{found[0]} {after}"]
    codes = {form: levels.loose_code(form) for form in forms}
    return {"": 0} | {form: code for form, code in codes.items() if code}


def _padded(form: str) -> Iterator[str]:
    yield from (form, f" {form}", f"{form} ")
