"""Networks and step rules that between them reach every layer, loss and optimiser."""

import numpy as np

from plainnet.encoders.rows import Inputs
from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.interface import StepRule
from plainnet.engines.torch.engine import TorchEngine
from plainnet.model.network import perceptron
from plainnet.model.objectives import BinaryCrossEntropy, Quantiles, SoftmaxCrossEntropy, SquaredError

ENGINES = [FusedEngine, TorchEngine]
KNOTS = tuple(np.linspace(-1.5, 1.5, bins + 1, dtype=np.float32) for bins in (1, 2, 7, 33))
PIXEL_VALUES = np.linspace(0, 1, 256, dtype=np.float32)
MIXED = Inputs(numbers=7, knots=KNOTS, levels=(1, 3, 50), pixels=5, pixel_values=PIXEL_VALUES, sparse=60)
BINARY, SOFTMAX = BinaryCrossEntropy, SoftmaxCrossEntropy


def mlp(inputs, hidden, outputs, activation="relu", loss=SquaredError, width=8):
    return perceptron(inputs, hidden, loss(outputs), activation, width)


CASES = {
    **{
        activation: (mlp(Inputs(5), (17, 100), 1, activation), StepRule(16, "adam", dropout=(0.3, 0.1)))
        for activation in ("relu", "leaky_relu", "silu", "sigmoid", "tanh", "identity")
    },
    "width one": (mlp(Inputs(1), (1, 1), 1, "tanh"), StepRule(8, "sgd")),
    "no hidden layer": (mlp(Inputs(9), (), 3), StepRule(32, "sgd", momentum=0.0)),
    "batch of one": (mlp(Inputs(3), (17,), 2), StepRule(1, "sgd", momentum=0.5, weight_decay=0.01)),
    "one batch": (mlp(Inputs(3), (33,), 1), StepRule(1000, "adamw", weight_decay=0.1)),
    "deep": (mlp(Inputs(4), (9, 8, 7, 24, 5), 1, "silu"), StepRule(12, "adam", weight_decay=0.01)),
    "long sums": (mlp(Inputs(700), (330,), 2), StepRule(400, "sgd")),
    "binary": (mlp(Inputs(6), (100,), 1, loss=BINARY), StepRule(16, "adamw", beta2=0.95)),
    "several labels": (mlp(Inputs(6), (17,), 19, loss=BINARY), StepRule(16, "sgd")),
    "softmax": (mlp(Inputs(6), (17,), 3, loss=SOFTMAX), StepRule(16, "sgd")),
    "smoothed softmax": (mlp(Inputs(6), (), 17, loss=SOFTMAX), StepRule(24, "adam", label_smoothing=0.1)),
    "quantiles": (mlp(Inputs(4), (17,), (0.1, 0.5, 0.9), loss=Quantiles), StepRule(16, "sgd")),
    "embedded numbers": (
        mlp(Inputs(4, KNOTS), (17,), 1, width=12),
        StepRule(32, "adamw", weight_decay=0.05, bin_rate=0.3),
    ),
    "embedded categories": (
        mlp(Inputs(levels=(2, 40)), (17,), 1, width=4),
        StepRule(16, "adam", category_dropout=0.2, level_rate=2.0),
    ),
    "sparse, dense rule": (mlp(Inputs(sparse=200), (17,), 1), StepRule(8, "adam", weight_decay=0.01)),
    "sparse, lazy rule": (
        mlp(Inputs(sparse=200), (64,), 3, loss=SOFTMAX),
        StepRule(8, "adamw", weight_decay=0.1, sparse_dropout=0.5, lazy_sparse=True),
    ),
    "sparse, lazy momentum": (mlp(Inputs(sparse=90), (), 1), StepRule(4, "sgd", lazy_sparse=True)),
    "muon": (
        mlp(Inputs(5), (17, 40, 1, 9), 2, "tanh"),
        StepRule(16, "muon", weight_decay=0.1, matrix_rate=0.5),
    ),
    "muon, embedded": (mlp(MIXED, (33, 8), 1, "silu"), StepRule(48, "muon", muon_rounds=2, lazy_sparse=True)),
    "muon, sparse alone": (mlp(Inputs(sparse=50), (8,), 1), StepRule(16, "muon")),
    "muon, in whole strips": (mlp(MIXED, (64, 96), 1), StepRule(48, "muon", muon_rounds=2)),
    # Wide enough that products pass over ReLU's zeros, with whole strips and a rest, on any processor.
    "wide": (mlp(Inputs(150), (200, 136, 130), 2), StepRule(70, "sgd", dropout=(0.1, 0.0, 0.2))),
    "muon, wide": (mlp(Inputs(150), (40, 136, 130), 2), StepRule(70, "muon", muon_rounds=2)),
    "everything": (
        mlp(MIXED, (100, 17), 5, "silu", SOFTMAX),
        StepRule(
            48, "adamw", dropout=(0.1, 0.2), weight_decay=0.05, category_dropout=0.1, sparse_dropout=0.2
        ),
    ),
}
