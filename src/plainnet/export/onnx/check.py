"""Every export is run in ONNX Runtime, on rows made up from the plan, and held to `predict`."""

from math import ceil, prod
from typing import Any

import numpy as np
import onnxruntime
from scipy.sparse import csr_array

from plainnet.columns.table import Table
from plainnet.encoders.text import TextEncoder
from plainnet.engines.fused.predictor import fused_forward
from plainnet.evaluation.mixing import neutral_rows
from plainnet.export.onnx.encoders import EXAMPLE_ROWS, input_names, make_up
from plainnet.export.onnx.text import terms_of
from plainnet.model.ensemble import Ensemble
from plainnet.support.errors import require

TOLERANCE = 1e-4

_MOST_PIXELS, _SPARSE_ENTRIES = 4_000_000, 20
_SMALL_PROBABILITY = 0.01


def check_against_predict(serialised: bytes, model: Ensemble, interval: float | None = None) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(serialised, options, providers=["CPUExecutionProvider"])
    table, target = made_up_rows(model), model.target
    forward = fused_forward()
    names = [output.name for output in session.get_outputs()]
    answers = dict(zip(names, session.run(names, feeds(model, table)), strict=True))
    if target.is_regression:
        _require_close(answers["prediction"], model.predict(table, forward))
        if model.quantiles:
            _require_close(answers["quantiles"], model.predict_quantiles(table, forward))
        if interval is not None:
            found, expected = answers[names[-1]], model.predict_interval(table, interval, forward)
            if model.intervals and model.intervals.whole:  # a last digit can move a bound by a whole count
                rare = np.abs(found - expected) == 1
                found = np.where(rare & (rare.mean() < 0.02), expected, found)
            _require_close(found, expected, float(np.abs(expected).mean()))
        return
    _require_close(answers["probabilities"], model.predict(table, forward), _SMALL_PROBABILITY)
    said = target.decisions(answers["probabilities"])
    chosen = (said if target.is_multilabel else target.classes[said]).ravel().tolist()
    pairs = zip(answers["prediction"].ravel().tolist(), chosen, strict=True)
    require(
        all(found in (label, str(label)) for found, label in pairs),
        "The ONNX graph does not name the classes as predict does, so nothing was written.",
    )


def _require_close(found: np.ndarray, expected: np.ndarray, floor: float | None = None) -> None:
    """A value that happens to fall near zero is judged against `floor`, or else the mean size."""
    sizes = np.maximum(np.abs(expected), floor or np.abs(expected).mean(axis=0) + np.finfo(float).tiny)
    worst = np.max(np.abs(found.reshape(expected.shape) - expected) / sizes)
    require(
        worst <= TOLERANCE,
        f"The ONNX graph differs from predict by {worst:.1e} (relative), above the {TOLERANCE:g} allowed, so "
        "nothing was written. Rounding can do this if a column is huge beside its spread: centre it.",
    )


def feeds(model: Ensemble, table: Table) -> dict[str, np.ndarray]:
    """A table as the graph's inputs."""
    if table.images is not None:
        return {"image": table.images[..., 0] if table.images.shape[3] == 1 else table.images}
    if table.sparse is not None:
        starts = table.sparse.indptr[1:-1]
        return {
            "indices": _padded(np.split(table.sparse.indices, starts), 0, np.int64),
            "values": _padded(np.split(table.sparse.data, starts), 0, np.float64),
        }
    texts = {encoder.columns[0]: encoder for plan in model.plans for encoder in plan.of_type(TextEncoder)}

    def feed(name: str) -> np.ndarray:
        cells = table.column(name)
        if name in texts:
            return _padded([terms_of(cell or "", texts[name]) for cell in cells], "", object)
        if name in model.schema.names("text"):  # held-out rows have rejected it, so it needs no terms
            return np.full((table.length, 1), "", object)
        return (
            cells.astype(np.float64)
            if isinstance(cells, np.ndarray)
            else np.array([cell or "" for cell in cells], object)
        )

    return {given: feed(name) for name, given in input_names(model.schema).items()}


def _padded(rows: list, padding: object, dtype: type) -> np.ndarray:
    array: np.ndarray = np.full((len(rows), max(1, *map(len, rows))), padding, dtype)
    for index, row in enumerate(rows):
        array[index, : len(row)] = row
    return array


def made_up_rows(model: Ensemble) -> Table:
    """A model keeps no real rows to use."""
    rng, schema, length = np.random.default_rng(0), model.schema, EXAMPLE_ROWS
    if schema.image_shape is not None:
        length = min(length, ceil(_MOST_PIXELS / prod(schema.image_shape)))
        return Table(schema, length, images=rng.integers(0, 256, (length, *schema.image_shape), np.uint8))
    if schema.width:
        places = (
            np.repeat(np.arange(length), _SPARSE_ENTRIES),
            rng.integers(schema.width, size=length * _SPARSE_ENTRIES),
        )
        return Table(
            schema, length, sparse=csr_array((rng.random(len(places[0])), places), (length, schema.width))
        )
    columns: dict[str, Any] = {}
    for plan in model.plans:
        for encoder in plan.encoders:
            make_up(encoder, columns, plan, rng)
    return neutral_rows(model, length, columns)
