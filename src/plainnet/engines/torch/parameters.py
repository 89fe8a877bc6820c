"""Every member's weights and moments on the device, laid out so that one product serves all members."""

from collections.abc import Sequence
from math import prod

import numpy as np
import torch
from torch import Tensor

from plainnet.engines.interface import MemberState, StepRule
from plainnet.model.network import Network, Weights
from plainnet.support.errors import require


def _padded(count: int) -> int:
    return -(-count // 4) * 4  # cuBLAS is fastest on rows that start at a multiple of 16 bytes


class Layout:
    """Where each table lies in a member's flat vector. Padding is zero, gets no gradient, and so stays zero.

    Layer i is one matrix: its weights, then its bias, which meets a column of ones in the layer's input.
    "numbers" has a table for each embedded number: its slope, then its bins.
    """

    def __init__(self, network: Network) -> None:
        self.network, inputs = network, network.inputs
        self.shapes: dict[int | str, tuple[int, ...]] = {
            index: (_padded(fan_in + 1), fan_out)
            for index, (fan_in, fan_out) in enumerate(network.layer_shapes)
        }
        if inputs.knots:
            self.shapes["numbers"] = (
                len(inputs.knots),
                _padded(1 + max(inputs.bins)),
                inputs.embedding_width,
            )
            self._real_bins = torch.from_numpy(
                np.arange(self.shapes["numbers"][1] - 1) < np.array(inputs.bins)[:, None]
            )
        if inputs.levels:
            self.shapes["levels"] = (sum(inputs.levels), inputs.embedding_width)
        *starts, self.size = np.cumsum([0, *map(prod, self.shapes.values())]).tolist()
        self.starts = dict(zip(self.shapes, starts, strict=True))

    def view(self, flat: Tensor, key: int | str) -> Tensor:
        """One table of (..., size) vectors, as (..., *its shape)."""
        shape = self.shapes[key]
        return flat.narrow(-1, self.starts[key], prod(shape)).unflatten(-1, shape)

    def _places(self, flat: Tensor) -> dict[str, tuple[Tensor, Tensor | slice | int]]:
        """For each name in `Weights` but "sparse": a view, and the index of those weights in it."""
        places: dict[str, tuple[Tensor, Tensor | slice | int]] = {}
        if "numbers" in self.shapes:
            tables = self.view(flat, "numbers")
            places |= {"slopes": (tables[:, 0], slice(None)), "bins": (tables[:, 1:], self._real_bins)}
        if "levels" in self.shapes:
            places["levels"] = (self.view(flat, "levels"), slice(None))
        for index, (fan_in, _) in enumerate(self.network.layer_shapes):
            matrix = self.view(flat, index)
            places |= {f"weight{index}": (matrix, slice(fan_in)), f"bias{index}": (matrix, fan_in)}
        return places

    def pack(self, weights: Weights) -> Tensor:
        flat = torch.from_numpy(np.zeros(self.size, np.float32))
        for name, (view, index) in self._places(flat).items():
            view[index] = torch.from_numpy(np.array(weights[name], np.float32))
        return flat

    def unpack(self, flat: Tensor) -> Weights:
        return {name: view[index].numpy().copy() for name, (view, index) in self._places(flat.cpu()).items()}


class Parameters:
    """`dense` is (copies, members, layout.size), the copies being the weights and then their moments.

    `sparse` is (copies, members, columns + 1, first layer's units). Its last row is a sink: a step has a
    fixed shape, and sends there the updates that it does not need.
    """

    def __init__(
        self, network: Network, rule: StepRule, members: Sequence[MemberState], device: torch.device
    ) -> None:
        self.layout, self._columns = Layout(network), network.inputs.sparse
        rates = [member.sparse_rates for member in members if member.sparse_rates is not None]
        require(
            len(rates) in (0, len(members)) and all(each.shape == (self._columns,) for each in rates),
            "Each sparse column needs one rate, in every member or in none.",
        )
        self.sparse_rates = None  # (members, columns + 1)
        if rates:
            padded = np.pad(np.array(rates, np.float32), ((0, 0), (0, 1)))
            self.sparse_rates = torch.from_numpy(padded).to(device)

        copies = 2 if rule.optimizer == "sgd" else 3
        self.dense = torch.zeros(copies, len(members), self.layout.size, dtype=torch.float32, device=device)
        self.sparse = self.dense.new_zeros(
            1 if rates else copies, len(members), self._columns + 1, network.layer_shapes[0][1]
        )
        for index, member in enumerate(members):
            given = (member.weights, member.first_moments, member.second_moments)
            for copy, arrays in enumerate(given[:copies]):
                if arrays is not None:
                    self.dense[copy, index], sparse = self.pack(arrays)
                    if copy < len(self.sparse):
                        self.sparse[copy, index] = sparse

        multiples = torch.from_numpy(np.ones(self.layout.size, np.float32))
        if network.inputs.knots:
            self.layout.view(multiples, "numbers")[:, 1:] = rule.bin_rate
        if network.inputs.levels:
            self.layout.view(multiples, "levels")[:] = rule.level_rate
        self.rate_multiples = multiples.to(device)  # (layout.size,)

    def pack(self, arrays: Weights) -> tuple[Tensor, Tensor]:
        """One member's weights or moments, as its parts of `dense` and `sparse`."""
        sparse = self.sparse.new_zeros(self.sparse.shape[2:])
        if self._columns:
            sparse[:-1] = torch.from_numpy(np.array(arrays["sparse"]))
        return self.layout.pack(arrays).to(self.dense.device), sparse

    def unpack(self, dense: Tensor, sparse: Tensor) -> Weights:
        arrays = self.layout.unpack(dense)
        arrays["sparse"] = sparse[:-1].to("cpu", copy=True).numpy()
        return {name: arrays[name] for name in self.layout.network.weight_shapes}

    def read(self, member: int, copy: int = 0) -> Weights:
        """A member's weights, or with `copy` 1 or 2 its moments."""
        sparse = self.sparse[copy, member] if copy < len(self.sparse) else torch.zeros_like(self.sparse[0, 0])
        return self.unpack(self.dense[copy, member], sparse)
