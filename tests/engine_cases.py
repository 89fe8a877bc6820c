"""Networks and step rules that between them reach every layer, loss and optimiser."""

import numpy as np

from plainnet.engines.interface import StepRule
from plainnet.model.network import Inputs, Network

KNOTS = tuple(np.linspace(-1.5, 1.5, bins + 1, dtype=np.float32) for bins in (1, 2, 7, 33))
PIXEL_VALUES = np.linspace(0, 1, 256, dtype=np.float32)
MIXED = Inputs(numbers=7, knots=KNOTS, levels=(1, 3, 50), pixels=5, pixel_values=PIXEL_VALUES, sparse=60)
BINARY, SOFTMAX = "binary_cross_entropy", "softmax_cross_entropy"

CASES = {
    **{
        activation: (Network(Inputs(5), (17, 100), 1, activation), StepRule(16, "adam", dropout=(0.3, 0.1)))
        for activation in ("relu", "leaky_relu", "silu", "sigmoid", "tanh", "identity")
    },
    "width one": (Network(Inputs(1), (1, 1), 1, "tanh"), StepRule(8, "sgd")),
    "no hidden layer": (Network(Inputs(9), (), 3), StepRule(32, "sgd", momentum=0.0)),
    "batch of one": (Network(Inputs(3), (17,), 2), StepRule(1, "sgd", momentum=0.5, weight_decay=0.01)),
    "one batch": (Network(Inputs(3), (33,), 1), StepRule(1000, "adamw", weight_decay=0.1)),
    "deep": (Network(Inputs(4), (9, 8, 7, 24, 5), 1, "silu"), StepRule(12, "adam", weight_decay=0.01)),
    "long sums": (Network(Inputs(700), (330,), 2), StepRule(400, "sgd")),
    "binary": (Network(Inputs(6), (100,), 1, loss=BINARY), StepRule(16, "adamw", beta2=0.95)),
    "several labels": (Network(Inputs(6), (17,), 19, loss=BINARY), StepRule(16, "sgd")),
    "softmax": (Network(Inputs(6), (17,), 3, loss=SOFTMAX), StepRule(16, "sgd")),
    "smoothed softmax": (Network(Inputs(6), (), 17, loss=SOFTMAX), StepRule(24, "adam", label_smoothing=0.1)),
    "quantiles": (Network(Inputs(4), (17,), 4, quantiles=(0.1, 0.5, 0.9)), StepRule(16, "sgd")),
    "embedded numbers": (
        Network(Inputs(4, KNOTS, embedding_width=12), (17,), 1),
        StepRule(32, "adamw", weight_decay=0.05, bin_rate=0.3),
    ),
    "embedded categories": (
        Network(Inputs(levels=(2, 40), embedding_width=4), (17,), 1),
        StepRule(16, "adam", category_dropout=0.2, level_rate=2.0),
    ),
    "sparse, dense rule": (Network(Inputs(sparse=200), (17,), 1), StepRule(8, "adam", weight_decay=0.01)),
    "sparse, lazy rule": (
        Network(Inputs(sparse=200), (64,), 3, loss=SOFTMAX),
        StepRule(8, "adamw", weight_decay=0.1, sparse_dropout=0.5, lazy_sparse=True),
    ),
    "sparse, lazy momentum": (Network(Inputs(sparse=90), (), 1), StepRule(4, "sgd", lazy_sparse=True)),
    "everything": (
        Network(MIXED, (100, 17), 5, "silu", SOFTMAX),
        StepRule(
            48, "adamw", dropout=(0.1, 0.2), weight_decay=0.05, category_dropout=0.1, sparse_dropout=0.2
        ),
    ),
}
