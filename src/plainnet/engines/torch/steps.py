"""Several whole training steps of every member, or forward passes alone.

Nothing here reads a tensor's value on the host, and shapes depend only on shapes, so a CUDA graph holds it.
A small step's time is its number of kernels: the backward pass is written out, and all that does not depend
on the weights (inputs, masks, totals) is done once for the whole block of steps.
"""

from math import prod

import torch
from torch import Tensor

from plainnet.engines.interface import StepRule
from plainnet.engines.torch.activations import ACTIVATIONS
from plainnet.engines.torch.chunk import Batches
from plainnet.engines.torch.inputs import DenseInput, InputTables
from plainnet.engines.torch.losses import Loss
from plainnet.engines.torch.noise import kept
from plainnet.engines.torch.optimizers import Optimizer
from plainnet.engines.torch.parameters import Parameters
from plainnet.engines.torch.ranks import Ranks
from plainnet.engines.torch.sharing import add_up_columns
from plainnet.engines.torch.sparse import SparseInput

_NEGLIGIBLE_MOMENT = 1e-34  # a dead unit's moments would decay into denormals, on which a CPU crawls


class _Block:
    """The passes through the network for some steps' batches. Without a rule, nothing is dropped."""

    def __init__(
        self, parameters: Parameters, tables: InputTables, batches: Batches, rule: StepRule | None
    ) -> None:
        self._layout = layout = parameters.layout
        self._network = network = layout.network
        training, rule = rule is not None, rule or StepRule(1)
        self._weights, self._sparse_weights = parameters.dense[0], parameters.sparse[0]
        self._matrices = [layout.view(self._weights, index) for index in range(len(network.layer_shapes))]
        self._activate, self._differentiate = ACTIVATIONS[network.activation]
        self._dense = DenseInput(tables, batches, training, rule.category_dropout)
        self.sparse = None
        if network.inputs.sparse:
            self.sparse = SparseInput(network.inputs.sparse, batches, training, rule.sparse_dropout)

        steps, members, batch = batches["weights"].shape
        self.outputs = self._weights.new_empty(steps, members, batch, network.outputs)
        self._masks = {
            index: kept(batches["counters"], index, (batch, units), dropout).float().div_(1 - dropout)
            for index, (units, dropout) in enumerate(zip(network.hidden, rule.dropout, strict=False))
            if dropout
        }
        self._activations = []  # (members, batch, units, the bias's 1 and padding)
        for index, units in enumerate(network.hidden):
            self._activations.append(self._weights.new_zeros(members, batch, layout.shapes[index + 1][0]))
            self._activations[index][..., units].fill_(1)

    def forward(self, step: int) -> Tensor:
        """z = a·W + b and a = f(z) for each layer. Returns the last z."""
        hidden = self._network.hidden
        self._inputs = [self._dense.forward(step, self._weights), *self._activations]
        self._undropped = []  # z and f(z)
        for index, (below, matrix) in enumerate(zip(self._inputs, self._matrices, strict=True)):
            z = torch.bmm(below, matrix, out=self.outputs[step] if index == len(hidden) else None)
            if index == 0 and self.sparse:
                z += self.sparse.forward(step, self._sparse_weights)
            if index < len(hidden):
                out, masks = self._activations[index][..., : hidden[index]], self._masks.get(index)
                values = self._activate(z, out if masks is None else torch.empty_like(z))
                if masks is not None:
                    torch.mul(values, masks[step], out=out)
                self._undropped.append((z, values))
        return z

    def backward(self, step: int, deltas: Tensor, gradients: Tensor) -> Tensor:
        """∂loss/∂W = aᵀ·δ, and the layer below's δ = (δ·Wᵀ) ⊙ f′(z). Returns the first layer's δ."""
        for index in reversed(range(len(self._matrices))):
            torch.bmm(self._inputs[index].mT, deltas, out=self._layout.view(gradients, index))
            if index:
                deltas = torch.bmm(deltas, self._matrices[index][:, : self._network.hidden[index - 1]].mT)
                if index - 1 in self._masks:
                    deltas *= self._masks[index - 1][step]
                deltas = self._differentiate(deltas, *self._undropped[index - 1])
        if embedded := self._network.inputs.embedded_width:
            self._dense.backward(step, torch.bmm(deltas, self._matrices[0][:, :embedded].mT), gradients)
        return deltas


class Stepper:
    def __init__(self, parameters: Parameters, rule: StepRule, ranks: Ranks | None = None) -> None:
        self._ranks = ranks
        self._parameters, self._rule, self._layout = parameters, rule, parameters.layout
        self._network, device = parameters.layout.network, parameters.dense.device
        self._tables, self._optimizer = InputTables(self._layout, device), Optimizer(rule, device)
        self._quantiles = parameters.dense.new_tensor(self._network.quantiles)
        self._one = parameters.dense.new_ones(1)
        _, members, table_rows, _ = parameters.sparse.shape
        self._first_sparse_rows = torch.arange(members, device=device)[:, None] * table_rows
        self._steps_every_column = (
            self._network.inputs.sparse > 0 and not rule.lazy_sparse and parameters.sparse_rates is None
        )
        # A member's gradient: its flat vector's, then its sparse weights' if they all move in every step.
        self.gradient_size = self._layout.size + self._steps_every_column * parameters.sparse[0, 0].numel()

    @property
    def row_values(self) -> int:
        """Roughly the floats that a block holds for each row of each member, sparse entries aside."""
        network = self._network
        encodings = prod(self._layout.shapes.get("numbers", (0,))[:2])
        return encodings + 3 * (network.inputs.dense_width + sum(network.hidden) + 2 * network.outputs)

    def outputs(self, batches: Batches) -> Tensor:
        """The last layer for one step's batches: (members, batch, outputs)."""
        return _Block(self._parameters, self._tables, batches, None).forward(0)

    def score(self, batches: Batches) -> Tensor:
        return Loss(self._network, self._quantiles, batches, 0.0).totals(self.outputs(batches)[None])

    def train(self, batches: Batches) -> Tensor:
        """Returns (members, totals): those of `Loss`, layers' squared gradients, then units' gradients."""
        parameters, size = self._parameters, self._layout.size
        block = _Block(parameters, self._tables, batches, self._rule)
        loss = Loss(self._network, self._quantiles, batches, self._rule.label_smoothing)
        updates = batches["updates"]
        all_gradients = updates.new_zeros(*updates.shape[:2], self.gradient_size)
        sparse_norms = updates.new_zeros(updates.shape[:2])

        for step, (gradients, update) in enumerate(zip(all_gradients, updates, strict=True)):
            deltas = block.backward(step, loss.deltas(step, block.forward(step)), gradients)
            if self._ranks:
                self._ranks.add_up(gradients[:, :size])
            if block.sparse:
                columns, rows = block.sparse.columns[step], block.sparse.gradient(step, deltas)
                if self._ranks:
                    columns, rows = add_up_columns(self._ranks, columns, rows, self._network.inputs.sparse)
                torch.linalg.vector_norm(rows, dim=(1, 2), out=sparse_norms[step])
                if self._steps_every_column:
                    table = gradients[:, size:].unflatten(1, (-1, rows.shape[-1]))
                    table.scatter_(1, columns[..., None].expand_as(rows), rows)

            self._optimizer.step(parameters.dense, gradients[:, :size], parameters.rate_multiples, update)
            if self._steps_every_column:
                self._optimizer.step(parameters.sparse.flatten(2), gradients[:, size:], self._one, update)
            elif block.sparse:
                self._step_columns(columns, rows, update)

        if parameters.dense.is_cpu:
            for state in (parameters.dense, parameters.sparse)[: 1 + self._steps_every_column]:
                torch.hardshrink(state[1:], _NEGLIGIBLE_MOMENT, out=state[1:])
        return torch.cat([loss.totals(block.outputs), self._gradient_totals(all_gradients, sparse_norms)], 1)

    def _step_columns(self, columns: Tensor, rows: Tensor, update: Tensor) -> None:
        """Move only these rows of the sparse weights."""
        tables, rates = self._parameters.sparse.flatten(1, 2), self._parameters.sparse_rates
        places = (columns + self._first_sparse_rows).flatten()
        state = tables.index_select(1, places)
        if rates is None:
            self._optimizer.step(state.view(len(state), len(rows), -1), rows.flatten(1), self._one, update)
        else:
            sizes = rates.gather(1, columns) * update[:, :1]
            state.view_as(rows).addcmul_(rows, sizes[..., None], value=-1)
        tables.index_copy_(1, places, state)

    def _gradient_totals(self, gradients: Tensor, sparse_norms: Tensor) -> Tensor:
        layers = [self._layout.view(gradients, index) for index in range(len(self._network.layer_shapes))]
        squares = torch.stack([layer.square().sum((0, 2, 3)) for layer in layers], 1)
        squares[:, 0] += sparse_norms.square().sum(0)
        biases = [
            layer[:, :, fan_in].abs().sum(0)
            for layer, (fan_in, _) in zip(layers[:-1], self._network.layer_shapes, strict=False)
        ]
        return torch.cat([squares, *biases], 1)
