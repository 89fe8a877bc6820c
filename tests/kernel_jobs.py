"""What the tests ask of the kernels, in this process or one of `other_processors`. It loads no PyTorch."""

from unittest.mock import patch

import numba
import numpy as np

from plainnet.engines.fused import engine as engine_module
from plainnet.engines.fused import workspace
from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.fused.matrix import multiply
from plainnet.engines.fused.memory import floats
from plainnet.engines.fused.predictor import CompiledNetworks
from plainnet.engines.fused.rounding import multiply_rounded
from plainnet.engines.fused.skipping import multiply_skipping
from plainnet.support import parts


def train(network, rule, state, examples, passes):
    """Each pass's totals; then the weights, the engine's and the predictor's outputs, and the score."""
    engine, rows = FusedEngine(network, rule, [state]), {0: np.arange(examples.rows.length)}
    chunk = engine.load(examples)
    totals = [engine.train(chunk, {0: each})[0] for each in passes]
    weights, outputs = engine.weights(0), engine.outputs(chunk, rows)[0]
    return totals, weights, outputs, predict(network, weights, examples.rows), engine.score(chunk, rows)[0]


def predict(network, weights, rows):
    return CompiledNetworks(network, [weights]).outputs(rows)[0]


def compile_products():
    """Without running them."""
    products = [multiply, multiply_skipping, multiply_rounded]
    parts.prepare(products)
    return [product.load(may_compile=False) for product in products]


@numba.njit
def _multiply_rounded(out, bias, left, steps, right, shape, finish, other):
    stride, at = out.shape[1], (out.ctypes.data, bias.ctypes.data, left.ctypes.data, right.ctypes.data)
    operands = (floats(at[0]), stride, floats(at[1]), 0, floats(at[2]), steps[0], steps[1], floats(at[3]))
    multiply_rounded(*operands, stride, *shape, finish, floats(other.ctypes.data), 2.0)


def rounded_product(out, *operands):
    parts.prepare([multiply_rounded])
    _multiply_rounded(out, *operands)
    return out


def train_where_it_may_round(network, rule, state, examples, one_pass, threads):
    """The weights after it. Even a small network gets a team."""
    with (
        patch.object(workspace, "CAN_ROUND", True),
        patch.multiple(engine_module, _STEP_WORK_PER_WORKER=1, WORTH_A_THREAD=1),
    ):
        engine = FusedEngine(network, rule, [state], threads)
        engine.train(engine.load(examples), {0: one_pass})
        engine.close()
    return engine.weights(0)


def fit_and_predict(model, X, y, can_round):
    with patch.object(workspace, "CAN_ROUND", can_round):
        return model.fit(X, y).predict(X)
