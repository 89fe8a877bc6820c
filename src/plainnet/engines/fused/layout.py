"""Where each weight lies in a member's one flat, padded, aligned buffer."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import singledispatchmethod
from itertools import accumulate

import numpy as np

from plainnet.engines.fused.matrix import ROW_GROUP
from plainnet.engines.fused.records import (
    ACTIVATIONS,
    APART_BYTES,
    APART_FLOATS,
    COLUMN,
    IDENTITY,
    LAYER,
    LINE,
    Column,
)
from plainnet.engines.fused.vector import LANES, QUAD
from plainnet.model.layers import (
    Activation,
    Dense,
    Embedding,
    Layer,
    Numbers,
    PiecewiseLinear,
    Pixels,
    Weights,
)
from plainnet.model.network import Network
from plainnet.support.errors import ensure

# A letter for each layer that the kernel has, in which to write the one order that it runs them in.
_LETTERS = {PiecewiseLinear: "P", Embedding: "E", Numbers: "N", Pixels: "X", Dense: "D", Activation: "A"}


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def row_stride(width: int) -> int:
    """Whole cache lines, and never a multiple of 512 bytes: such rows would crowd into a few cache sets."""
    stride = round_up(max(width, 1), LINE)
    return stride + LINE if stride % 128 == 0 else stride


def aligned_zeros(count: int, dtype: type = np.float32) -> np.ndarray:
    """An array that starts a cache line, and shares none with another."""
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + 2 * APART_BYTES, np.uint8)
    start = -raw.ctypes.data % APART_BYTES
    return raw[start : start + size].view(dtype)


@dataclass(frozen=True)
class _Block:
    """A matrix in the buffer, and which rows of which weight array it holds."""

    name: str
    offset: int
    shape: tuple[int, int]
    stride: int
    first_row: int = 0

    def view(self, buffer: np.ndarray) -> np.ndarray:
        rows, columns = self.shape
        return buffer[self.offset : self.offset + rows * self.stride].reshape(rows, self.stride)[:, :columns]

    def rows_of(self, arrays: Weights) -> np.ndarray:
        return np.atleast_2d(arrays[self.name])[self.first_row :][: self.shape[0]]


class Layout:
    """Walks a network's layers, and describes each to the kernel: `layers`, `columns` and `inputs`.

    Padding is zero, gets no gradient, and so stays zero.
    """

    def __init__(self, network: Network) -> None:
        order = "".join(_LETTERS.get(type(layer), "?") for layer in network.layers)
        ensure(re.fullmatch("P?E?N?X?D(AD)*", order), "The fused engine cannot run these layers.")
        self.network, self.size = network, 0
        self.layers = np.zeros(len(network.dense), LAYER)
        self.columns = np.zeros(0, COLUMN)
        self.inputs = Counter[str]()  # fields of `WORK`
        self.has_zero_pixels = False  # black is read as 0
        self._blocks: list[_Block] = []
        # Copies that the kernels derive from a block after each step, and how.
        self._copies: list[tuple[_Block, _Block, Callable[[np.ndarray], np.ndarray]]] = []
        self._tables: list[np.ndarray] = []  # keeps alive what the records point to
        for layer in network.layers:
            self._place(layer)
        # A weight and its moments are `size` apart: keep their addresses' low bits apart too.
        self.size = round_up(self.size, 1024) + 11 * APART_FLOATS

    @singledispatchmethod
    def _place(self, layer: Layer) -> None:
        raise NotImplementedError

    @_place.register
    def _(self, layer: PiecewiseLinear) -> None:
        (slopes, bins), width = layer.shapes, layer.width
        self.inputs.update(numbers=len(layer.knots), embedded_numbers=len(layer.knots))
        for index, (column, table) in enumerate(self._embed(bins, layer.bins, width)):
            knots, count = layer.knots[index], layer.bins[index]
            lower_knots = np.full(round_up(count, 64) + 9, np.nan, np.float32)
            lower_knots[:count] = knots[:-1]
            column["knots"], column["eighth_knots"] = (
                self._keep(lower_knots),
                self._keep(lower_knots[8::8].copy()),
            )
            column["inverse_widths"] = self._keep(1 / np.diff(knots))
            column["slope_at"] = self._block(slopes, (1, width), width, index).offset
            column["running_at"] = self._reserve(count * width)
            running = _Block("", column["running_at"] + width, (count - 1, width), width)
            self._copies.append((running, table, lambda rows: rows[:-1].cumsum(axis=0)))

    @_place.register
    def _(self, layer: Embedding) -> None:
        self.inputs["categories"] = len(layer.levels)
        self._embed(next(iter(layer.shapes)), layer.levels, layer.width)

    @_place.register
    def _(self, layer: Numbers) -> None:
        ensure(layer.first == self.inputs["numbers"], "The plain numbers must follow the embedded ones.")
        self.inputs["numbers"] += layer.count

    @_place.register
    def _(self, layer: Pixels) -> None:
        self.inputs.update(pixels=layer.count, pixel_values=self._keep(np.array(layer.values)))
        self.inputs["unit_pixels"] = np.array_equal(layer.values, np.arange(256, dtype=np.float32) / 255)
        self.has_zero_pixels = bool(layer.values[0] == 0)

    @_place.register
    def _(self, layer: Dense) -> None:
        (weight, bias, *sparse), inputs, units = layer.shapes, layer.inputs, layer.units
        ensure(
            layer is self.network.dense[layer.depth] and not (sparse and layer.depth),
            "A layer is out of place.",
        )
        record, stride, input_stride = self.layers[layer.depth], row_stride(units), row_stride(inputs)
        back = inputs if layer.depth else len(self.columns) * self.inputs["embedding_width"]
        record["inputs"], record["units"], record["columns"] = inputs, units, round_up(units, LANES)
        record["stride"], record["input_stride"], record["back_columns"] = stride, input_stride, back
        record["activation"] = IDENTITY
        record["single"] = single = units == 1 and layer.depth > 0
        room = input_stride if single else round_up(inputs, ROW_GROUP) * stride
        matrix = _Block(weight, self._reserve(room), (inputs, units), 1 if single else stride)
        self._blocks.append(matrix)
        record["weights_at"] = record["transposed_at"] = matrix.offset
        record["bias_at"] = self._block(bias, (1, units), stride).offset
        if back and not single:
            record["transposed_at"] = self._reserve(round_up(units, 8) * input_stride)
            transposed = _Block("", record["transposed_at"], (units, back), input_stride)
            self._copies.append((transposed, matrix, lambda rows: rows[:back].T))
        if sparse:
            table = self._block(sparse[0], (layer.sparse, units), round_up(units, LANES))
            self.inputs.update(sparse=layer.sparse, sparse_at=table.offset, sparse_stride=table.stride)

    @_place.register
    def _(self, layer: Activation) -> None:
        ensure(0 <= layer.depth < len(self.layers) - 1, "A layer is out of place.")
        self.layers[layer.depth]["activation"] = ACTIVATIONS.index(layer.function)

    def _embed(self, name: str, counts: Sequence[int], width: int) -> list[tuple[Column, _Block]]:
        """Add a column's record and table for each of `counts`."""
        ensure(
            width % QUAD == 0 and self.inputs.setdefault("embedding_width", width) == width,
            f"Embeddings must all have one width, a multiple of {QUAD}.",
        )
        firsts = accumulate(counts, initial=0)
        tables = [
            self._block(name, (count, width), width, first)
            for count, first in zip(counts, firsts, strict=False)
        ]
        self.columns = np.append(self.columns, np.zeros(len(counts), COLUMN))
        added = self.columns[-len(counts) :]
        added["entries"], added["table_at"] = counts, [table.offset for table in tables]
        return list(zip(added, tables, strict=True))

    def _block(self, name: str, shape: tuple[int, int], stride: int, first_row: int = 0) -> _Block:
        self._blocks.append(_Block(name, self._reserve(shape[0] * stride), shape, stride, first_row))
        return self._blocks[-1]

    def _reserve(self, count: int) -> int:
        offset = self.size
        self.size += round_up(int(count), APART_FLOATS)
        return offset

    def _keep(self, table: np.ndarray) -> int:
        self._tables.append(table)
        return table.ctypes.data

    def write(self, buffer: np.ndarray, arrays: Weights) -> None:
        """Store weights, or moments, which have the same shapes."""
        self.network.check_weights(arrays)
        for block in self._blocks:
            block.view(buffer)[...] = block.rows_of(arrays)

    def write_weights(self, buffer: np.ndarray, weights: Weights) -> None:
        """Store weights, with the copies that the kernels derive from them."""
        self.write(buffer, weights)
        for copy, source, derive in self._copies:
            copy.view(buffer)[...] = derive(source.view(buffer))

    def read(self, buffer: np.ndarray) -> Weights:
        arrays = {name: np.empty(shape, np.float32) for name, shape in self.network.weight_shapes.items()}
        for block in self._blocks:
            block.rows_of(arrays)[...] = block.view(buffer)
        return arrays
