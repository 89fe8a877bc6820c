"""The same networks, written plainly with PyTorch's own layers, losses, autograd and optimisers."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch.nn import functional

from plainnet.encoders.rows import Examples, Inputs, Rows

ACTIVATIONS = {
    "relu": functional.relu,
    "leaky_relu": functional.leaky_relu,
    "silu": functional.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "identity": lambda z: z,
}


def _hash(x):
    x = np.asarray(x, np.int64).astype(np.uint64) & 0xFFFFFFFF
    x = ((x ^ (x >> 16)) * 0x7FEB352D) & 0xFFFFFFFF
    x = ((x ^ (x >> 15)) * 0x846CA68B) & 0xFFFFFFFF
    return (x ^ (x >> 16)).astype(np.int64)


def kept(seed, step, stream, shape, dropout):
    """The fused engine's dropout mask."""
    counters = _hash(_hash(_hash(seed) + step) + stream) + np.arange(np.prod(shape, dtype=int))
    return ((_hash(counters) >> 8) * 2.0**-24 >= np.float32(dropout)).reshape(shape)


def inputs_of(network):
    layers = {layer.kind: layer for layer in network.layers}
    knots, levels, values = (
        getattr(layers.get(kind), name, default)
        for kind, name, default in (
            ("piecewise_linear", "knots", ()),
            ("embedding", "levels", ()),
            ("pixels", "values", None),
        )
    )
    return Inputs(
        network.reads["numbers"], knots, levels, network.reads["pixels"], values, network.reads["sparse"]
    )


def random_weights(network, rng):
    weights = {}
    for name, shape in sorted(network.weight_shapes.items(), key=lambda pair: pair[0][-1].isdigit()):
        scale = 1 / np.sqrt(max(shape[0], 1)) if name.startswith("weight") else 0.2
        weights[name] = (scale * rng.standard_normal(shape)).astype(np.float32)
    return weights


def random_examples(network, length, rng, weighted=False):
    inputs = inputs_of(network)
    sparse = rng.standard_normal((length, inputs.sparse)) * (rng.random((length, inputs.sparse)) < 0.08)
    rows = Rows(
        length,
        rng.standard_normal((length, inputs.numbers), np.float32) if inputs.numbers else None,
        rng.integers(0, inputs.levels, (length, len(inputs.levels)), np.int32) if inputs.levels else None,
        rng.integers(0, 256, (length, inputs.pixels), np.uint8) if inputs.pixels else None,
        csr_array(sparse.astype(np.float32)) if inputs.sparse else None,
    )
    shape = (length, network.objective.target_width)
    targets = {
        "squared_error": rng.standard_normal(shape),
        "binary_cross_entropy": rng.integers(0, 2, shape),
        "softmax_cross_entropy": rng.integers(0, network.outputs, shape),
    }[network.objective.point.kind]
    weights = rng.uniform(0, 2, length).astype(np.float32) if weighted else None
    return Examples(rows, targets.astype(np.float32), weights)


class Oracle:
    def __init__(self, network, rule, weights, seed=0, sparse_rates=None):
        self.sparse_rates, self.moments = sparse_rates, {}
        self.network, self.rule, self.seed, self.steps = network, rule, seed, 0
        self.parameters = {
            name: torch.tensor(array, dtype=torch.float64, requires_grad=True)
            for name, array in weights.items()
        }
        scales = {"bins": rule.bin_rate, "levels": rule.level_rate}
        groups = [
            {"params": [tensor], "scale": scales.get(name, 1)} for name, tensor in self.parameters.items()
        ]
        if rule.optimizer == "sgd":
            self.optimizer = torch.optim.SGD(groups, momentum=rule.momentum, weight_decay=rule.weight_decay)
        else:
            kind = torch.optim.Adam if rule.optimizer == "adam" else torch.optim.AdamW
            self.optimizer = kind(groups, betas=(rule.momentum, rule.beta2), weight_decay=rule.weight_decay)

    def _kept(self, stream, shape, dropout, training):
        return kept(self.seed, self.steps, stream, shape, dropout if training else 0)

    def forward(self, rows, training=False):
        inputs, rule, parameters = inputs_of(self.network), self.rule, self.parameters
        parts = [torch.zeros(rows.length, 0, dtype=torch.float64)]
        for index, knots in enumerate(inputs.knots):
            # The paper's dense encoding: 1 for bins below x, a fraction for its own, 0 above.
            x = rows.numbers[:, index : index + 1].astype(float)
            encoding = torch.tensor(np.clip((x - knots[:-1]) / np.diff(knots), 0, 1))
            bins = parameters["bins"].split([len(each) - 1 for each in inputs.knots])[index]
            parts.append(encoding @ bins + torch.tensor(x) * parameters["slopes"][index])
        if inputs.levels:
            codes = rows.codes * self._kept(-1, rows.codes.shape, rule.category_dropout, training)
            for column, table in zip(codes.T, parameters["levels"].split(inputs.levels), strict=True):
                parts.append(functional.embedding(torch.tensor(column), table))
        if inputs.numbers > len(inputs.knots):
            parts.append(torch.tensor(rows.numbers[:, len(inputs.knots) :]))
        if inputs.pixels:
            parts.append(torch.tensor(inputs.pixel_values[rows.pixels]))
        z = torch.cat(parts, dim=1) @ parameters["weight0"] + parameters["bias0"]
        if inputs.sparse:
            sparse = rows.sparse.astype(float)
            if training:
                sparse.data *= self._kept(-2, sparse.nnz, rule.sparse_dropout, True) / (
                    1 - rule.sparse_dropout
                )
            self.untouched = torch.tensor(~sparse.toarray().any(axis=0))
            z = z + torch.tensor(sparse.toarray()) @ parameters["sparse"]
        for index in range(len(self.network.hidden)):
            a = ACTIVATIONS[self.network.activations[index]](z)
            if training and rule.dropout:
                a = (
                    a
                    * torch.tensor(self._kept(index, a.shape, rule.dropout[index], True))
                    / (1 - rule.dropout[index])
                )
            z = a @ parameters[f"weight{index + 1}"] + parameters[f"bias{index + 1}"]
        return z

    def weighted_losses(self, examples, batch, training=False):
        z = self.forward(examples.rows.take(batch), training)
        y = torch.tensor(examples.targets[batch], dtype=torch.float64)
        if self.network.objective.kind == "softmax_cross_entropy":
            smoothing = self.rule.label_smoothing if training else 0
            losses = functional.cross_entropy(z, y[:, 0].long(), reduction="none", label_smoothing=smoothing)
        elif self.network.objective.kind == "binary_cross_entropy":
            losses = functional.binary_cross_entropy_with_logits(z, y, reduction="none").mean(dim=1)
        else:
            losses = functional.mse_loss(z[:, : y.shape[1]], y, reduction="none").mean(dim=1)
            if self.network.objective.kind == "quantiles":
                levels, shortfall = torch.tensor(self.network.objective.levels), y - z[:, 1:]
                losses = losses + torch.maximum(levels * shortfall, (levels - 1) * shortfall).mean(dim=1)
        return losses if examples.weights is None else losses * torch.tensor(examples.weights[batch])

    def train(self, examples, order, rates):
        """Returns the summed loss, and each layer's summed squared gradient norm."""
        total, squares = 0.0, np.zeros(len(self.network.dense))
        for number, rate in enumerate(rates):
            batch = order[number * self.rule.batch_size :][: self.rule.batch_size]
            losses = self.weighted_losses(examples, batch, training=True)
            self.optimizer.zero_grad()
            losses.mean().backward()
            total += losses.sum().item()
            for index in range(len(squares)):
                names = {f"weight{index}", f"bias{index}", "" if index else "sparse"} & set(self.parameters)
                squares[index] += sum(self.parameters[name].grad.square().sum().item() for name in names)
            for group in self.optimizer.param_groups:
                group["lr"] = float(rate) * group["scale"]
            if self.sparse_rates is not None:
                sparse = self.parameters["sparse"]
                sparse.data -= float(rate) * torch.tensor(self.sparse_rates[:, None]) * sparse.grad
                sparse.grad = None  # which the optimiser passes over
            if self.rule.optimizer == "muon":
                self._step_matrices(float(rate))
            self._step()
            self.steps += 1
        return total, squares

    def _step_matrices(self, rate):
        """Muon by its definition, on the singular values."""
        rule = self.rule
        for depth, units in enumerate(self.network.hidden):
            weights = self.parameters[f"weight{depth}"]
            if weights.numel() and (units > 1 or not depth):
                moment = self.moments[depth] = rule.momentum * self.moments.get(depth, 0) + weights.grad
                left, values, right = torch.linalg.svd(
                    weights.grad + rule.momentum * moment, full_matrices=False
                )
                values = values / values.norm(4)
                for _ in range(rule.muon_rounds):
                    values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
                weights.data *= 1 - rate * rule.weight_decay
                weights.data -= (
                    rate * rule.matrix_rate * 0.2 * max(weights.shape) ** 0.5 * (left * values) @ right
                )
                weights.grad = None

    def _step(self):
        if not (self.rule.lazy_sparse and self.network.reads["sparse"]):
            self.optimizer.step()
            return

        def rows_and_moments():
            sparse = self.parameters["sparse"]
            state = self.optimizer.state[sparse]
            return {"weights": sparse.data} | {name: value for name, value in state.items() if value.ndim}

        before = {name: value.clone() for name, value in rows_and_moments().items()}
        self.optimizer.step()
        for name, value in rows_and_moments().items():
            value[self.untouched] = before.get(name, torch.zeros_like(value))[self.untouched]

    def weights(self):
        return {name: tensor.detach().numpy() for name, tensor in self.parameters.items()}
