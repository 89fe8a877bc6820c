"""Every export is run in ONNX Runtime, on rows made up from the plan, and held to `predict`."""

from math import ceil

import numpy as np
import onnxruntime
from scipy.sparse import csr_array

from plainnet.columns.table import Table
from plainnet.encoders.dates import SECONDS_A_DAY
from plainnet.encoders.numbers import NumberEncoder
from plainnet.encoders.plan import FeaturePlan
from plainnet.encoders.statistics import KEY_BASE
from plainnet.encoders.text import TextEncoder
from plainnet.export.onnx.inputs import input_names
from plainnet.export.onnx.text import terms_of
from plainnet.support.errors import require
from plainnet.training.model import FittedModel, NetworkModel

TOLERANCE = 1e-4

_ROWS, _MOST_PIXELS, _SPARSE_ENTRIES = 128, 4_000_000, 20
_GAP_SHARE = 0.1
_SMALL_PROBABILITY = 0.01


def check_against_predict(serialised: bytes, model: FittedModel) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(serialised, options, providers=["CPUExecutionProvider"])
    table, target = made_up_rows(model.plan), model.target
    names = [output.name for output in session.get_outputs()]
    answers = dict(zip(names, session.run(names, feeds(model.plan, table)), strict=True))
    if target.task == "regression":
        _require_close(answers["prediction"], model.predict(table))
        if isinstance(model, NetworkModel) and model.settings.quantiles:
            _require_close(answers["quantiles"], model.predict_quantiles(table))
        return
    _require_close(answers["probabilities"], model.predict(table), _SMALL_PROBABILITY)
    chosen = target.point_predictions(answers["probabilities"]).ravel().tolist()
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


def feeds(plan: FeaturePlan, table: Table) -> dict[str, np.ndarray]:
    """A table as the graph's inputs."""
    if table.images is not None:
        return {"image": table.images[..., 0] if table.images.shape[3] == 1 else table.images}
    if table.sparse is not None:
        starts = table.sparse.indptr[1:-1]
        return {
            "indices": _padded(np.split(table.sparse.indices, starts), 0, np.int64),
            "values": _padded(np.split(table.sparse.data, starts), 0, np.float64),
        }
    columns = [np.asarray(values, np.float64) for values in (*table.numbers, *table.dates)]
    columns += [np.array([cell or "" for cell in cells], object) for cells in table.categories]
    for cells, encoder in zip(table.texts, plan.texts, strict=True):
        columns.append(_padded([terms_of(cell or "", encoder) for cell in cells], "", object))
    schema, inputs = plan.schema, input_names(plan.schema)
    names = [*schema.names("number"), *schema.names("date"), *schema.names("category"), *schema.names("text")]
    return {inputs[name]: values for name, values in zip(names, columns, strict=True)}


def _padded(rows: list, padding: object, dtype: type) -> np.ndarray:
    array: np.ndarray = np.full((len(rows), max(1, *map(len, rows))), padding, dtype)
    for index, row in enumerate(rows):
        array[index, : len(row)] = row
    return array


def made_up_rows(plan: FeaturePlan) -> Table:
    """Plausible values, with gaps and unseen categories among them. A model keeps no real rows to use."""
    rng, schema = np.random.default_rng(0), plan.schema
    if schema.image_shape is not None:
        length = min(_ROWS, ceil(_MOST_PIXELS / plan.inputs.pixels))
        return Table(schema, length, images=rng.integers(0, 256, (length, *schema.image_shape), np.uint8))
    if schema.width:
        places = (
            np.repeat(np.arange(_ROWS), _SPARSE_ENTRIES),
            rng.integers(schema.width, size=_ROWS * _SPARSE_ENTRIES),
        )
        return Table(
            schema, _ROWS, sparse=csr_array((rng.random(len(places[0])), places), shape=(_ROWS, schema.width))
        )
    count = len(schema.names("number"))
    values = np.empty((0, _ROWS)) if plan.numbers is None else _numbers(plan.numbers, rng)
    days = count + np.cumsum([0, *map(len, plan.date_parts)])[:-1]
    texts = [_texts(encoder, rng) for encoder in plan.texts]
    return Table(
        schema, _ROWS, list(values[:count]), list(values[days] * SECONDS_A_DAY), _categories(plan, rng), texts
    )


def _numbers(encoder: NumberEncoder, rng: np.random.Generator) -> np.ndarray:
    spread = 0.1 * np.abs(encoder.fill) + 0.1
    if encoder.encoding != "raw":
        np.divide(1.5, encoder.factor, out=spread, where=encoder.factor > 0)
    values = rng.normal(encoder.fill[:, None], spread[:, None], (len(spread), _ROWS))
    return np.where(rng.random(values.shape) < _GAP_SHARE, np.nan, values)


def _categories(plan: FeaturePlan, rng: np.random.Generator) -> list[list[str | None]]:
    choices = [["(a level never seen)", *encoder.levels, None] for encoder in plan.categories]  # by code
    codes = rng.integers([len(each) for each in choices], size=(_ROWS, len(choices)))
    codes[0], codes[1] = 0, -1
    if plan.statistics:  # chance alone would seldom hit a pair of levels that training had
        for row, key in enumerate(rng.choice(plan.statistics.keys, _ROWS // 2), 2):
            high, second = divmod(key, KEY_BASE)
            codes[row, plan.statistics.crossings[high // KEY_BASE]] = high % KEY_BASE, second
    return [[levels[code] for code in column] for levels, column in zip(choices, codes.T, strict=True)]


def _texts(encoder: TextEncoder, rng: np.random.Generator) -> list[str | None]:
    """Words are drawn mostly from the commonest, so that some repeat."""
    words = ["Unheardof!", *encoder.terms()[: encoder.word_count]]
    drawn = [(len(words) * rng.random(rng.integers(1, 12)) ** 6).astype(int) for _ in range(_ROWS - 1)]
    return [None, *(" ".join(words[index] for index in row) for row in drawn)]
