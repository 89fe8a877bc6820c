"""Where each weight lies in a member's one flat, padded, aligned buffer."""

from collections.abc import Iterator

import numpy as np

from plainnet.engines.fused.matrix import ROW_GROUP
from plainnet.engines.fused.records import ACTIVATIONS, COLUMN, IDENTITY, LAYER, LINE
from plainnet.engines.fused.vector import LANES
from plainnet.model.network import Network, Weights


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def row_stride(width: int) -> int:
    """Whole cache lines, and never a multiple of 512 bytes: such rows would crowd into a few cache sets."""
    stride = round_up(max(width, 1), LINE)
    return stride + LINE if stride % 128 == 0 else stride


def aligned_zeros(count: int, dtype: type = np.float32) -> np.ndarray:
    raw = np.zeros(count * np.dtype(dtype).itemsize + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + len(raw) - 64].view(dtype)


class Layout:
    """The offsets of one network's parameters. Padding is zero, gets no gradient, and so stays zero."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.size = 0
        inputs, shapes = network.inputs, network.layer_shapes

        self.layers = np.zeros(len(shapes), LAYER)
        for index, (layer, (fan_in, units)) in enumerate(zip(self.layers, shapes, strict=True)):
            stride, input_stride = row_stride(units), row_stride(fan_in)
            back_columns = fan_in if index else inputs.embedded_width
            layer["inputs"], layer["units"], layer["columns"] = fan_in, units, round_up(units, LANES)
            layer["stride"], layer["input_stride"] = stride, input_stride
            layer["activation"] = (
                ACTIVATIONS.index(network.activation) if index < len(network.hidden) else IDENTITY
            )
            layer["single"] = single = units == 1 and index > 0
            layer["weights_at"] = self._reserve(
                input_stride if single else round_up(fan_in, ROW_GROUP) * stride
            )
            layer["bias_at"] = self._reserve(stride)
            layer["back_columns"] = back_columns
            transposed_size = round_up(units, 8) * input_stride if back_columns else 0
            layer["transposed_at"] = layer["weights_at"] if single else self._reserve(transposed_size)

        self.columns = np.zeros(len(inputs.knots) + len(inputs.levels), COLUMN)
        self.columns["entries"] = [*inputs.bins, *inputs.levels]
        for column in self.columns:
            column["table_at"] = self._reserve(column["entries"] * inputs.embedding_width)
        self._search_tables = []
        for column, knots in zip(self.columns, inputs.knots, strict=False):
            bins = len(knots) - 1
            lower_knots = np.full(1 << (bins - 1).bit_length(), np.inf, np.float32)
            lower_knots[:bins] = knots[:-1]
            inverse_widths = 1 / np.diff(knots)
            self._search_tables += [lower_knots, inverse_widths]
            column["knots"], column["inverse_widths"] = lower_knots.ctypes.data, inverse_widths.ctypes.data
            column["first_jump"] = len(lower_knots) // 2
            column["slope_at"] = self._reserve(inputs.embedding_width)
            column["running_at"] = self._reserve(bins * inputs.embedding_width)

        self.sparse_stride = round_up(shapes[0][1], LANES)
        self.sparse_at = self._reserve(inputs.sparse * self.sparse_stride)
        # A weight and its moments are `size` apart: keep their addresses' low bits apart too.
        self.size = round_up(self.size, 1024) + 21 * LINE

    def _reserve(self, count: int) -> int:
        offset = self.size
        self.size += round_up(int(count), LINE)
        return offset

    def _pieces(self, buffer: np.ndarray) -> Iterator[tuple[str, slice | int, np.ndarray]]:
        """Each stretch of the buffer as a view, with the weight array and the rows of it that it holds."""
        inputs, width = self.network.inputs, self.network.inputs.embedding_width
        next_row = {"bins": 0, "levels": 0}
        for index, column in enumerate(self.columns):
            name, entries = "bins" if index < len(inputs.knots) else "levels", int(column["entries"])
            rows = slice(next_row[name], next_row[name] + entries)
            next_row[name] += entries
            yield name, rows, _matrix(buffer, column["table_at"], entries, width, width)
            if name == "bins":
                yield "slopes", index, buffer[column["slope_at"] :][:width]
        if inputs.sparse:
            units = self.layers[0]["units"]
            yield (
                "sparse",
                slice(None),
                _matrix(buffer, self.sparse_at, inputs.sparse, units, self.sparse_stride),
            )
        for index, layer in enumerate(self.layers):
            stride = 1 if layer["single"] else layer["stride"]
            weights = _matrix(buffer, layer["weights_at"], layer["inputs"], layer["units"], stride)
            yield f"weight{index}", slice(None), weights
            yield f"bias{index}", slice(None), buffer[layer["bias_at"] :][: layer["units"]]

    def write(self, buffer: np.ndarray, arrays: Weights) -> None:
        """Store weights, or moments, which have the same shapes."""
        self.network.check_weights(arrays)
        for name, rows, view in self._pieces(buffer):
            view[...] = arrays[name][rows]

    def write_weights(self, buffer: np.ndarray, weights: Weights) -> None:
        """Store weights, with the copies that the kernels derive from them after each step."""
        self.write(buffer, weights)
        for index, layer in enumerate(self.layers):
            if back := layer["back_columns"]:
                transposed = _matrix(
                    buffer, layer["transposed_at"], layer["units"], back, layer["input_stride"]
                )
                transposed[...] = weights[f"weight{index}"][:back].T
        width = self.network.inputs.embedding_width
        for column in self.columns[: len(self.network.inputs.knots)]:
            bins = _matrix(buffer, column["table_at"], column["entries"], width, width)
            running = _matrix(buffer, column["running_at"], column["entries"], width, width)
            np.cumsum(bins[:-1], axis=0, out=running[1:])

    def read(self, buffer: np.ndarray) -> Weights:
        arrays = {name: np.empty(shape, np.float32) for name, shape in self.network.weight_shapes.items()}
        for name, rows, view in self._pieces(buffer):
            arrays[name][rows] = view
        return arrays


def _matrix(buffer: np.ndarray, offset: int, rows: int, columns: int, stride: int) -> np.ndarray:
    return buffer[offset : offset + rows * stride].reshape(rows, stride)[:, :columns]
