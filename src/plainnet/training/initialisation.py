"""A network's first weights."""

import numpy as np

from plainnet.encoders.rows import Examples
from plainnet.model.network import Network, Weights
from plainnet.training.settings import Settings


def initial_weights(
    network: Network, settings: Settings, prior: np.ndarray, rng: np.random.Generator
) -> Weights:
    """Dense layers start as PyTorch's do: weights and biases uniform within ±1/√inputs."""
    inputs, shapes = network.inputs, network.weight_shapes

    def uniform(name: str, bound: float) -> np.ndarray:
        values = rng.random(shapes[name], np.float32)
        values -= 0.5
        values *= 2 * float(bound)
        return values

    weights = {}
    sparse_by_count = inputs.sparse if settings.sparse_start is None else 0
    for index, (fan_in, _) in enumerate(network.layer_shapes):
        fan_in += 0 if index else sparse_by_count
        bound = fan_in**-0.5 if fan_in else 0.0
        weights[f"weight{index}"] = uniform(f"weight{index}", bound)
        weights[f"bias{index}"] = uniform(f"bias{index}", bound)
        if index == 0 and inputs.sparse:
            weights["sparse"] = uniform("sparse", settings.sparse_start or bound)
    if settings.start_at_prior:
        weights[f"bias{len(network.hidden)}"] = prior.astype(np.float32)
    if inputs.knots:
        weights["slopes"] = uniform("slopes", settings.slope_start * inputs.embedding_width**-0.5)
        weights["bins"] = np.zeros(shapes["bins"], np.float32)  # so that each number starts as a line
    if inputs.levels:
        weights["levels"] = settings.level_start * rng.standard_normal(shapes["levels"], np.float32)
        weights["levels"][np.cumsum([0, *inputs.levels[:-1]])] = 0  # "unknown" may never be trained
    return weights


def constant_guess(network: Network, examples: Examples) -> np.ndarray:
    """(outputs,): the last layer that does best without looking at the input."""
    targets, weights = examples.targets, examples.weights
    if network.loss == "softmax_cross_entropy":
        counts = np.bincount(targets[:, 0].astype(np.int64), weights, network.outputs) + 0.5
        return np.log(counts / counts.mean())
    means = np.average(targets, axis=0, weights=weights)
    if network.loss == "binary_cross_entropy":
        shares = (means * len(targets) + 0.5) / (len(targets) + 1)
        return np.log(shares / (1 - shares))
    return np.concatenate([means, np.quantile(targets, network.quantiles) if network.quantiles else []])
