"""Each loss beside its δ = ∂loss/∂z at the last layer, for one row.

Each returns the row's loss and metric, and writes δ times `share`: the row's weight over the batch's rows.
"""

import math

from numba import float32, int64

from plainnet.engines.fused.activations import exp
from plainnet.engines.fused.memory import doubles, floats, shift
from plainnet.engines.fused.records import (
    LOSS_TOTAL,
    METRIC_TOTAL,
    WEIGHT_TOTAL,
    Chunk,
    Doubles,
    Floats,
    Layer,
    Longs,
    Work,
)
from plainnet.engines.fused.vector import LANES, load, store
from plainnet.model import objectives
from plainnet.support.jit import inlined
from plainnet.support.parts import Part

# The kernel knows them by position. Those before the last two predict amounts.
LOSSES = (
    objectives.SquaredError,
    objectives.Quantiles,
    objectives.AbsoluteError,
    objectives.Huber,
    objectives.Poisson,
    objectives.Gamma,
    objectives.Tweedie,
    objectives.LogQuantiles,
    objectives.BinaryCrossEntropy,
    objectives.SoftmaxCrossEntropy,
)
SQUARED_ERROR, QUANTILES, ABSOLUTE_ERROR, HUBER, POISSON, GAMMA, TWEEDIE, LOG_QUANTILES, BINARY, SOFTMAX = (
    range(len(LOSSES))
)


@inlined
def _amount(kind: int, z: float, y: float, constants: Doubles) -> tuple[float, float, float]:
    """One target's loss, its slope ∂loss/∂z, and the prediction."""
    error = z - y
    if kind <= QUANTILES:
        return error * error, 2.0 * error, z
    if kind == ABSOLUTE_ERROR:
        return abs(error), 1.0 * (error > 0) - 1.0 * (error < 0), z
    if kind == HUBER:
        held = min(max(error, -constants[0]), constants[0])
        return held * (2.0 * error - held), 2.0 * held, z
    mean = math.exp(1.0 * z)
    if kind == POISSON:
        return 2.0 * ((y * (math.log(y) - z) if y > 0 else 0.0) - y + mean), 2.0 * (mean - y), mean
    if kind == GAMMA or kind == LOG_QUANTILES:
        ratio = y / mean
        return 2.0 * (ratio - 1.0 - math.log(ratio)), 2.0 * (1.0 - ratio), mean
    one, two = 1.0 - constants[0], 2.0 - constants[0]
    falling = math.exp(z * one)
    loss = y**two / (one * two) - y * falling / one + mean * falling / two
    return 2.0 * loss, 2.0 * falling * (mean - y), mean


@inlined
def _amounts(
    kind: int,
    z: Floats,
    y: Floats,
    deltas: Floats,
    targets: int,
    share: float,
    constants: Doubles,
    units: Doubles,
) -> tuple[float, float]:
    """The mean over the targets, in which a gap counts as 0. The metric is the absolute error."""
    loss = metric = 0.0
    each = 1.0 / targets
    for target in range(targets):
        deltas[target] = 0.0
        if y[target] == y[target]:
            own, slope, predicted = _amount(kind, float(z[target]), y[target], constants)
            deltas[target] = slope * share * each
            loss += own
            metric += abs(predicted - y[target]) * units[target]
    return loss * each, metric * each


@inlined
def _pinball(z: Floats, y: float, deltas: Floats, count: int, share: float, quantiles: Doubles) -> float:
    """The mean over quantiles q of (z - y)(1[z > y] - q), whose slope is the second factor."""
    loss = 0.0
    for index in range(count):
        slope = ((z[index] > y) - quantiles[index]) / count
        deltas[index] = slope * share
        loss += (z[index] - y) * slope
    return loss


@inlined
def _binary_cross_entropy(
    z: Floats, y: Floats, deltas: Floats, labels: int, share: float
) -> tuple[float, float]:
    """mean log(1 + eᶻ) - y·z, so δ = (sigmoid(z) - y) / labels. The metric is the share of right labels."""
    loss = metric = 0.0
    for label in range(labels):
        if y[label] != y[label]:  # a gap
            deltas[label] = 0.0
            continue
        logit = z[label]
        small = math.exp(-abs(logit))
        probability = (1.0 if logit > 0 else small) / (1.0 + small)
        deltas[label] = (probability - y[label]) * share / labels
        loss += (logit if logit > 0 else 0.0) - y[label] * logit + math.log(1.0 + small)
        metric += (logit > 0) == (y[label] > 0.5)
    return loss / labels, metric / labels


@inlined
def _softmax_cross_entropy(
    z: Floats, answer: int, deltas: Floats, classes: int, share: float, smoothing: float
) -> tuple[float, float]:
    """log Σeᶻ - Σ y·z, so δ = softmax(z) - y. y is one-hot, less `smoothing` spread over every class."""
    best, top, sum_of_logits = 0, z[0], 0.0
    for index in range(classes):
        if z[index] > top:
            best, top = index, z[index]
        sum_of_logits += z[index]
    for index in range(0, classes, LANES):
        store(deltas, index, exp(load(z, index) - top))
    normaliser = 0.0
    for index in range(classes):
        normaliser += deltas[index]
    scale, spread = float32(share / normaliser), float32(share * smoothing / classes)
    for index in range(0, classes, LANES):
        store(deltas, index, load(deltas, index) * scale - spread)
    for index in range(classes, (classes + LANES - 1) // LANES * LANES):
        deltas[index] = 0.0  # the padding must get no gradient
    deltas[answer] -= share * (1.0 - smoothing)
    expected_logit = (1.0 - smoothing) * z[answer] + smoothing * sum_of_logits / classes
    return top + math.log(normaliser) - expected_logit, 1.0 if best == answer else 0.0


# Two parts, so that a job compiles only its own kind of loss. Each writes δ for rows first..end of a batch of
# `rows`, and adds them to the totals.


@Part
def score_amounts(
    work: Work,
    layer: Layer,
    chunk: Chunk,
    batch: Longs,
    first: int,
    end: int,
    rows: int,
    totals: Doubles,
) -> None:
    kind, outputs, target_width, stride = work.loss, layer.units, work.target_width, layer.stride
    all_sums, all_deltas, targets = floats(layer.sums), floats(layer.deltas), floats(chunk.targets)
    weights, constants, units = chunk.weights, doubles(work.loss_constants), doubles(chunk.target_units)
    is_plain = kind == SQUARED_ERROR and target_width == 1
    weight_total = loss_total = metric_total = 0.0
    each = 1.0 / rows
    for row in range(first, end):
        z, deltas = shift(all_sums, row * stride), shift(all_deltas, row * stride)
        y = shift(targets, batch[row] * target_width)
        weight = floats(weights)[batch[row]] if weights else 1.0
        share = weight * each
        if is_plain:  # the commonest case, in which constants leave no loop and no choice of loss
            loss, metric = _amounts(int64(SQUARED_ERROR), z, y, deltas, int64(1), share, constants, units)
        else:
            loss, metric = _amounts(kind, z, y, deltas, target_width, share, constants, units)
            if kind == QUANTILES or kind == LOG_QUANTILES:
                linked = y[0] if kind == QUANTILES else math.log(y[0])
                loss += _pinball(shift(z, 1), linked, shift(deltas, 1), outputs - 1, share, constants)
        weight_total += weight
        loss_total += weight * loss
        metric_total += weight * metric
    totals[WEIGHT_TOTAL] += weight_total
    totals[LOSS_TOTAL] += loss_total
    totals[METRIC_TOTAL] += metric_total


@Part
def score_classes(
    work: Work,
    layer: Layer,
    chunk: Chunk,
    batch: Longs,
    first: int,
    end: int,
    rows: int,
    smoothing: float,
    totals: Doubles,
) -> None:
    kind, outputs, target_width, stride = work.loss, layer.units, work.target_width, layer.stride
    all_sums, all_deltas, targets = floats(layer.sums), floats(layer.deltas), floats(chunk.targets)
    weights = chunk.weights
    weight_total = loss_total = metric_total = 0.0
    each = 1.0 / rows
    for row in range(first, end):
        z, deltas = shift(all_sums, row * stride), shift(all_deltas, row * stride)
        y = shift(targets, batch[row] * target_width)
        weight = floats(weights)[batch[row]] if weights else 1.0
        share = weight * each
        if kind == BINARY:
            loss, metric = _binary_cross_entropy(z, y, deltas, outputs, share)
        else:
            loss, metric = _softmax_cross_entropy(z, int64(y[0]), deltas, outputs, share, smoothing)
        weight_total += weight
        loss_total += weight * loss
        metric_total += weight * metric
    totals[WEIGHT_TOTAL] += weight_total
    totals[LOSS_TOTAL] += loss_total
    totals[METRIC_TOTAL] += metric_total
