"""The NumPy records through which Python describes a job to the kernels, which so need one signature only.

A field that ends in `_at` is an offset, in floats, into a member's parameters. The other arrays are given by
address, and `layout.py` and `workspace.py` keep them alive. Matrices are row-major.
"""

from typing import Annotated, Any, TypeAlias, get_args

import numpy as np
from numba import from_dtype, types

from plainnet.parameters.words import Nonlinearity

ACTIVATIONS = get_args(Nonlinearity)
RELU, LEAKY_RELU, SILU, SIGMOID, TANH, IDENTITY = range(len(ACTIVATIONS))

LINE = 16  # floats in a cache line
# What different threads write is kept this many bytes apart. It is a line on Apple's processors, and Intel's
# fetch their lines in pairs.
APART_BYTES = 128
APART_FLOATS, APART_WORDS = APART_BYTES // 4, APART_BYTES // 8

# A piece's totals. Each layer's squared gradient norm follows them.
WEIGHT_TOTAL, LOSS_TOTAL, METRIC_TOTAL, GRADIENT_TOTALS = range(4)


def _record(integers: list[str], reals: tuple[str, ...] = ()) -> np.dtype:
    return np.dtype([(name, np.int64) for name in integers] + [(name, np.float64) for name in reals])


LAYER = _record(
    [
        "inputs",
        "units",
        "columns",  # the units, rounded up to whole vectors
        "stride",  # between rows of the weights, sums, activations, slopes and deltas
        "activation",
        "rectified",  # ReLU is applied as sums leave the registers, and `slopes` is not used
        "single",  # one unit above a hidden layer: its weights are one row, which is also their transpose
        "muon",  # its matrix takes Muon's steps
        "skips_inputs",  # its products with the input pass over zeros: see `skipping.py`
        "skips_deltas",  # likewise, those with its δ
        "rounded",  # its products' factors are rounded to bfloat16: see `rounding.py`
        "panel",  # rows of the weights whose gradient is made and applied together
        "weights_at",  # (inputs, units)
        "bias_at",
        "transposed_at",  # (units, back_columns) with the stride `input_stride`
        "back_columns",  # the leading inputs that need a gradient
        "input_stride",
        "input",  # (batch, inputs): the layer below's activations
        "input_deltas",
        "sums",  # (batch, units): z, overwritten by the activations unless a step is being traced
        "activations",  # a, after dropout
        "slopes",  # da/dz, dropout included
        "deltas",  # ∂loss/∂z
        "unit_gradients",  # (units,): see `Totals`
    ],
    ("dropout",),
)

# An embedded column: the numbers first, then the categories.
COLUMN = _record(
    [
        "table_at",  # (entries, embedding_width): bins or levels
        "entries",
        "slope_at",  # numbers only, like the rest
        "running_at",  # row b holds the sum of the bins before b
        "knots",  # the bins' lower knots, then NaN
        "eighth_knots",  # knots 8, 16 and so on, then NaN
        "inverse_widths",
    ]
)

WORK = _record(
    [
        "batch_size",
        "numbers",
        "embedded_numbers",
        "categories",
        "pixels",
        "sparse",
        "embedding_width",
        "sparse_at",  # (sparse, first layer's units)
        "sparse_stride",
        "sparse_rates",  # the member's, or 0
        "moment_distance",  # from a parameter to its first moment, and from that to its second
        "pixel_values",  # the input for each byte
        "unit_pixels",  # those are byte / 255
        "loss",
        "target_width",
        "loss_constants",  # float64
        "zeros",  # as long as any row
        "one",
        "column_stride",  # between columns in the next three
        "values",  # (embedded columns, batch)
        "entries",  # int32: the bin or level
        "fractions",
        "scratch",  # for gradients: `scratch_size` floats a worker
        "scratch_size",
        "nonzeros",  # the room for the batch's sparse entries, in the next five
        "entry_columns",  # int32; -1 if dropped
        "entry_rows",
        "entry_values",
        "entry_links",  # the previous entry of the same column: `nonzeros` a worker
        "touched",  # likewise, column numbers
        "last_entries",  # int32 (sparse,): where each column's chain starts, or -1
        "workers",  # in this job's team: see `team.py`
        "counters",
        "row_pieces",  # how many pieces of a batch each worker is dealt
        "step_pieces",  # likewise, of the weights
        "totals",  # float64 (pieces, totals_stride): kept by piece, so that no sum depends on who took it
        "totals_stride",
    ]
)

RULE = _record(
    ["adam", "decoupled", "bounded", "lazy_sparse", "muon_rounds"],
    (
        "momentum",
        "beta2",
        "weight_decay",
        "sparse_dropout",
        "category_dropout",
        "label_smoothing",
        "bin_rate",
        "level_rate",
        "matrix_rate",
    ),
)

CHUNK = _record(
    [
        "numbers",
        "codes",
        "pixels",
        "sparse_starts",  # int64
        "sparse_columns",  # int32
        "sparse_values",
        "targets",  # 0 when there are none
        "weights",  # 0 for equal weights
        "target_units",  # float64
    ]
)

# The kernels' arguments. A `Part` is compiled for the Numba types that are noted here.
Work: TypeAlias = Annotated[Any, from_dtype(WORK)]
Layer: TypeAlias = Annotated[Any, from_dtype(LAYER)]
Column: TypeAlias = Annotated[Any, from_dtype(COLUMN)]
Rule: TypeAlias = Annotated[Any, from_dtype(RULE)]
Chunk: TypeAlias = Annotated[Any, from_dtype(CHUNK)]
Layers: TypeAlias = Annotated[Any, from_dtype(LAYER)[::1]]
Columns: TypeAlias = Annotated[Any, from_dtype(COLUMN)[::1]]
Floats: TypeAlias = Annotated[Any, types.CPointer(types.float32)]
Doubles: TypeAlias = Annotated[Any, types.CPointer(types.float64)]
Longs: TypeAlias = Annotated[Any, types.CPointer(types.int64)]
Registers: TypeAlias = Any  # a `Tile` of any shape
