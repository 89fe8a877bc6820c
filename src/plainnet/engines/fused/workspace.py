"""The buffers that a batch passes through, allocated once, and the call into the kernel."""

import numpy as np

from plainnet.encoders.rows import Examples, Rows
from plainnet.engines.fused.layout import Layout, aligned_zeros, round_up
from plainnet.engines.fused.losses import LOSSES
from plainnet.engines.fused.matrix import ROW_GROUP
from plainnet.engines.fused.muon import scratch_rows
from plainnet.engines.fused.records import (
    APART_FLOATS,
    APART_WORDS,
    CHUNK,
    GRADIENT_TOTALS,
    LINE,
    RELU,
    RULE,
    WORK,
    Layer,
)
from plainnet.engines.fused.rounding import CAN_ROUND, LEAST_SIDE, ROW_BLOCK
from plainnet.engines.fused.skipping import BLOCK, CAN_SKIP, STRIP
from plainnet.engines.fused.steps import parts_for, run_batches
from plainnet.engines.interface import StepRule
from plainnet.support.errors import require
from plainnet.support.parts import prepare
from plainnet.support.wording import option

MAX_BATCH_VALUES = 2**30  # rows × units in one batch: 4 GiB for each buffer of that shape

_PANEL, _NARROW_PANEL = 24, 72  # rows: see `_panel_height`

# A worker is dealt several pieces, so that a quicker team-mate can take some. But each piece of a batch reads
# all the weights, and each piece of the weights reads all of δ, so small ones would be slow.
_MOST_PIECES_EACH = 4
_FEWEST_ROWS_A_PIECE, _FEWEST_PANELS_A_PIECE = 64, 2

_NO_RATES = np.empty(0)
_NO_NONZEROS = np.zeros(0, np.int64)
_ONE = np.ones(1, np.float32)


class Chunk:
    """Checked rows, and perhaps their targets, as the kernels address them."""

    def __init__(self, rows: Rows, examples: Examples | None = None) -> None:
        self.length = rows.length
        sparse = rows.sparse
        self.row_nonzeros = _NO_NONZEROS if sparse is None else np.diff(sparse.indptr)
        self.nonzeros = 0 if sparse is None else sparse.nnz
        self._arrays = [  # in the order of CHUNK's fields
            _contiguous(rows.numbers, np.float32),
            _contiguous(rows.codes, np.int32),
            _contiguous(rows.pixels, np.uint8),
            _contiguous(None if sparse is None else sparse.indptr, np.int64),
            _contiguous(None if sparse is None else sparse.indices, np.int32),
            _contiguous(None if sparse is None else sparse.data, np.float32),
            None,
            None,
            None,
        ]
        if examples is not None:
            units = (
                np.ones(examples.targets.shape[1]) if examples.target_units is None else examples.target_units
            )
            self._arrays[-3:] = (
                _contiguous(examples.targets, np.float32),
                _contiguous(examples.weights, np.float32),
                _contiguous(units, np.float64),
            )
        self.record = np.array(
            [tuple(0 if array is None else array.ctypes.data for array in self._arrays)], CHUNK
        )


def _contiguous(array: np.ndarray | None, dtype: type) -> np.ndarray | None:
    return None if array is None else np.ascontiguousarray(array, dtype)


def _panel_height(layer: Layer) -> int:
    """The rows of W whose gradient is made and applied together, while it is still in cache."""
    if layer["rounded"]:
        return ROW_BLOCK
    if layer["skips_inputs"]:
        return BLOCK
    if layer["skips_deltas"]:
        return STRIP
    return _NARROW_PANEL if layer["stride"] <= 2 * LINE else _PANEL


class Workspace:
    """Scratch memory for one batch at a time, shared by at most `workers` threads. It holds no weights."""

    def __init__(self, layout: Layout, rule: StepRule, workers: int = 1, keep_sums: bool = False) -> None:
        self.layout, self.workers = layout, workers
        self._arrays: dict[object, np.ndarray] = {}  # keeps alive what the records point to
        self._rows = round_up(rule.batch_size, ROW_GROUP)
        widths = int(layout.layers["stride"].sum() + layout.layers[0]["input_stride"])
        require(
            self._rows * widths <= MAX_BATCH_VALUES,
            f"A batch of {rule.batch_size:,} rows is too large for this network. "
            f"Lower {option('batch_size')}.",
        )
        self._layers = self._allocate_layers(rule, keep_sums)
        self._work = self._allocate_work(rule.batch_size)
        self._deal_pieces(team=1)
        self._rule = np.zeros(1, RULE)
        self._rule["adam"], self._rule["decoupled"] = (
            rule.optimizer != "sgd",
            rule.optimizer in ("adamw", "muon"),
        )
        self._rule["bounded"] = layout.network.bounds is not None
        for name in RULE.names[3:]:  # type: ignore[index]
            self._rule[name] = getattr(rule, name)
        prepare(parts_for(self._work[0], self._layers), workers)

    def _allocate(self, key: object, count: int, dtype: type = np.float32) -> int:
        self._arrays[key] = aligned_zeros(count + LINE, dtype)[:count]  # a last vector may pass the end
        return self._arrays[key].ctypes.data

    def _allocate_layers(self, rule: StepRule, keep_sums: bool) -> np.ndarray:
        layers = self.layout.layers.copy()
        layers["dropout"][: len(rule.dropout)] = rule.dropout
        layers["rectified"] = (layers["activation"] == RELU) & (not keep_sums)
        layers["muon"][:-1] = (rule.optimizer == "muon") & (layers["single"][:-1] == 0)
        if rule.mixed_precision and rule.batch_size > LEAST_SIDE and CAN_ROUND:
            layers["rounded"] = (layers["inputs"] > LEAST_SIDE) & (layers["units"] > 1)
        elif CAN_SKIP:
            half_zeros = np.append(self.layout.has_zero_pixels, layers["rectified"][:-1] != 0)
            layers["skips_inputs"] = half_zeros & (layers["columns"] >= STRIP) & (layers["inputs"] > 0)
            layers["skips_deltas"] = layers["rectified"] & (layers["inputs"] >= STRIP)
        layers["panel"] = list(map(_panel_height, layers))
        size = self._rows * int(layers[0]["input_stride"])
        below = self._allocate("input", size)
        below_deltas = self._allocate("input_deltas", size if layers[0]["back_columns"] else 0)
        for index, layer in enumerate(layers):
            size = self._rows * int(layer["stride"])
            layer["input"], layer["input_deltas"] = below, below_deltas
            below = layer["sums"] = self._allocate(("sums", index), size)
            if keep_sums:
                below = self._allocate(("activations", index), size)
            layer["activations"] = below
            below_deltas = layer["deltas"] = self._allocate(("deltas", index), size)
            layer["slopes"] = self._allocate(("slopes", index), 0 if layer["rectified"] else size)
        self._allocate_unit_gradients(layers)
        return layers

    def _allocate_unit_gradients(self, layers: np.ndarray) -> None:
        """One matrix, with a row for each layer."""
        stride = round_up(int(layers["stride"].max()), APART_FLOATS)
        address = self._allocate("unit_gradients", len(layers) * stride)
        layers["unit_gradients"] = address + 4 * stride * np.arange(len(layers))
        hidden_units = np.array([*self.layout.network.hidden, 0])
        self._hidden_places = np.flatnonzero(np.arange(stride) < hidden_units[:, None])

    def _allocate_work(self, batch_size: int) -> np.ndarray:
        layout, inputs, objective = self.layout, self.layout.inputs, self.layout.network.objective
        widest = int(max(layout.layers["stride"].max(), layout.layers["input_stride"].max()))
        longest_table = round_up(
            int(layout.columns["entries"].max(initial=0)) * inputs["embedding_width"], LINE
        )
        layers = self._layers
        rows = np.where(
            layers["muon"],
            scratch_rows(layers["inputs"], layers["units"]),
            2 * layers["panel"] + LINE,  # a panel's gradient, and a spare one
        )
        scratch_size = max(int((rows * layers["stride"]).max()), 3 * longest_table) + 2 * LINE
        scratch_size = round_up(scratch_size, APART_FLOATS)
        column_stride = round_up(batch_size, APART_FLOATS)
        totals_stride = round_up(GRADIENT_TOTALS + len(layers), APART_WORDS)
        self._arrays["constants"] = np.array(objective.constants, np.float64)
        fields = {
            **inputs,
            "batch_size": batch_size,
            "moment_distance": layout.size,
            "loss": LOSSES.index(type(objective)),
            "loss_constants": self._arrays["constants"].ctypes.data,
            "target_width": objective.target_width,
            "zeros": self._allocate("zeros", widest),
            "one": _ONE.ctypes.data,
            "column_stride": column_stride,
            "values": self._allocate("values", inputs["embedded_numbers"] * column_stride),
            "entries": self._allocate("entries", len(layout.columns) * column_stride, np.int32),
            "fractions": self._allocate("fractions", inputs["embedded_numbers"] * column_stride),
            "scratch": self._allocate("scratch", self.workers * scratch_size),
            "scratch_size": scratch_size,
            "last_entries": self._allocate("last_entries", inputs["sparse"], np.int32),
            "counters": self._allocate("counters", (1 + self.workers) * APART_WORDS, np.int64),
            "totals": self._allocate("totals", self.workers * _MOST_PIECES_EACH * totals_stride, np.float64),
            "totals_stride": totals_stride,
        }
        self._arrays["last_entries"][:] = -1
        return np.array([tuple(fields.get(name, 0) for name in WORK.names)], WORK)  # type: ignore[union-attr]

    def prepare(
        self, chunk: Chunk, order: np.ndarray, sparse_rates: np.ndarray | None = None, team: int = 1
    ) -> None:
        """Call before each job, and before any of the `team` of its workers starts."""
        if team != self._team:
            self._deal_pieces(team)
        if team > 1:
            self._arrays["counters"].fill(0)
        self._totals.fill(0)
        if self.layout.inputs["sparse"] and len(order):
            self._work["sparse_rates"] = 0 if sparse_rates is None else sparse_rates.ctypes.data
            batch_starts = np.arange(0, len(order), self._work["batch_size"][0])
            nonzeros = int(np.add.reduceat(chunk.row_nonzeros[order], batch_starts, dtype=np.int64).max()) + 1
            if nonzeros > self._work["nonzeros"][0]:
                require(
                    nonzeros < 2**31, f"A batch has too many non-zero values. Lower {option('batch_size')}."
                )
                self._work["nonzeros"] = nonzeros = round_up(nonzeros, APART_FLOATS)
                for name in ("entry_columns", "entry_rows", "entry_values"):
                    self._work[name] = self._allocate(name, nonzeros)
                for name in ("entry_links", "touched"):
                    self._work[name] = self._allocate(name, self.workers * nonzeros)

    def _deal_pieces(self, team: int) -> None:
        """Choose how finely a team of this size cuts the batch and the weights."""
        work, row_pieces, step_pieces = self._work[0], 1, 1
        if team > 1:
            largest = max(self._layers, key=lambda layer: layer["inputs"] * layer["units"])
            batch_pieces = work["batch_size"] // _FEWEST_ROWS_A_PIECE
            weights_pieces = int(largest["inputs"] / (_FEWEST_PANELS_A_PIECE * largest["panel"]))
            row_pieces = min(max(batch_pieces // team, 1), _MOST_PIECES_EACH)
            step_pieces = min(max(weights_pieces // team, 1), _MOST_PIECES_EACH)
        work["workers"], work["row_pieces"], work["step_pieces"] = team, row_pieces, step_pieces
        by_piece = self._arrays["totals"].reshape(-1, work["totals_stride"])
        self._totals = by_piece[: team * max(row_pieces, step_pieces), : GRADIENT_TOTALS + len(self._layers)]
        self._team: int = team

    def run(
        self,
        chunk: Chunk,
        parameters: np.ndarray,
        order: np.ndarray,
        stop: np.ndarray,
        *,
        rates: np.ndarray = _NO_RATES,
        seed: int = 0,
        first_step: int = 0,
        outputs: np.ndarray | None = None,
        worker: int = 0,
    ) -> None:
        """Run the kernel on the members at these int64 addresses, for int64 row numbers.

        Several members can only predict, into (members, rows, outputs).
        """
        run_batches(
            self._work,
            self._layers,
            self.layout.columns,
            self._rule,
            chunk.record,
            parameters,
            order,
            rates,
            seed,
            first_step,
            0 if outputs is None else outputs.ctypes.data,
            0 if outputs is None else outputs.strides[0] // outputs.itemsize,
            stop,
            worker,
        )

    def totals(self) -> list[float]:
        """The last job's: see `WEIGHT_TOTAL` and those after it."""
        return (self._totals[0] if len(self._totals) == 1 else self._totals.sum(axis=0)).tolist()

    def take_unit_gradients(self) -> np.ndarray:
        """The hidden units' totals since the last call."""
        taken = self._arrays["unit_gradients"][self._hidden_places]
        self._arrays["unit_gradients"].fill(0)
        return taken

    def batch_values(self, key: str | tuple[str, int], rows: int, columns: int) -> np.ndarray:
        """What the last batch left in "input", or in a layer's "sums", "activations" or "deltas"."""
        return self._arrays[key].reshape(self._rows, -1)[:rows, :columns].copy()
