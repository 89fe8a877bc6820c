"""A category's code in ONNX. It cannot take the spaces out of a string, so usual spellings are listed."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from plainnet.columns.categories import TRUTH_WORDS, level
from plainnet.columns.schema import Column
from plainnet.encoders.categories import Levels
from plainnet.export.onnx.hashes import hashed_codes
from plainnet.io.cells import CATEGORY_GAPS
from plainnet.support.graph import Graph, Value

# Where a space is often left out or put in: at a space, and between a letter and a digit.
_BREAK = re.compile(r" |(?<=[a-z])(?=[0-9])|(?<=[0-9])(?=[a-z])")
_MOST_BREAKS = 8  # of one level that are tried
_UNKNOWN = -1  # in place of 0, for a cell that must not be looked up any further


def level_codes(graph: Graph, cells: Value, column: Column, levels: Levels) -> Value:
    """(n, 1) int64: the code of a cell as it is written or, failing that, in lower case or by hash."""
    levels = levels.concealed
    found = [graph.look_up(cells, _exact_spellings(column, levels))]  # in the order of `Levels.code`
    if levels.by_exact_hash.codes:
        found.append(hashed_codes(graph, cells, levels.by_exact_hash))
    found.append(graph.look_up(_in_lower_case(graph, cells), _loose_spellings(levels)))
    if levels.by_loose_hash.codes:
        found.append(hashed_codes(graph, cells, levels.by_loose_hash))
    codes = found[0]
    for later in found[1:]:
        codes = graph.op("Where", graph.op("Equal", codes, 0), later, codes)
    return graph.op("Max", codes, 0)


def _in_lower_case(graph: Graph, cells: Value) -> Value:
    """Only the letters A to Z change, since C is the one locale that every system has."""
    # The operator takes a single row that is not empty, so one string is added and then dropped.
    row = graph.op("Reshape", graph.op("Concat", np.array([["x"]], object), cells, axis=0), [1, -1])
    lowered = graph.op("StringNormalizer", row, case_change_action="LOWER", is_case_sensitive=1, locale="C")
    return graph.op("Slice", graph.op("Reshape", lowered, [-1, 1]), [1], [np.iinfo(np.int64).max])


def _exact_spellings(column: Column, levels: Levels) -> dict[str, int]:
    """The code of each level, and of the usual other ways of writing it, as `predict` would read them."""
    forms = [*sorted(CATEGORY_GAPS), "0.0", "1.0", *(each for pair in column.value_labels for each in pair)]
    for name in levels.readable:
        forms += [name, unicodedata.normalize("NFD", name), name.replace(" ", "\xa0")]
        if name.lstrip("-").isdigit():
            bare = name.lstrip("0") or "0"
            forms += [digits + end for digits in (name, bare) for end in ("", ".0", ",0", ".00")]
        elif not name.isascii():
            forms += [name.lower(), name.upper(), name.title()]
    codes = {form: levels.code(level(form, column)) for each in forms for form in _padded(each)}
    stand_ins = {stand_in: levels.code(stand_in) for stand_in, _ in levels.rare}
    return stand_ins | {form: code or _UNKNOWN for form, code in codes.items()}


def _loose_spellings(levels: Levels) -> dict[str, int]:
    """The same for cells in lower case, with one space more or less than a level, or with none."""
    forms = []
    for name in (*TRUTH_WORDS, *map(str.lower, levels.readable)):
        forms += [*_padded(name), name.replace(" ", "")]
        for found in list(_BREAK.finditer(name))[:_MOST_BREAKS]:
            before, after = name[: found.start()], name[found.end() :]
            forms += [before + after, f"{before}{found[0]} {after}"]
    codes = {form: levels.loose_code(form) for form in forms}
    return {"": 0} | {form: code for form, code in codes.items() if code}


def _padded(form: str) -> Iterator[str]:
    yield from (form, f" {form}", f"{form} ")
