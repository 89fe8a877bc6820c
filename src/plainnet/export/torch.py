"""A trained model as an ordinary `nn.Module`, made of the torch engine's layers."""

from itertools import cycle
from typing import Any, cast

import numpy as np
import torch
from scipy.sparse import issparse
from torch import Tensor, nn

from plainnet.columns.inputs import conform_table
from plainnet.encoders.rows import PARTS
from plainnet.engines.torch.batches import tensor
from plainnet.engines.torch.layers import TorchNetwork
from plainnet.engines.torch.losses import predict
from plainnet.model.baselines import counts_in_spreads
from plainnet.model.ensemble import Ensemble
from plainnet.support.errors import require
from plainnet.training.networks.spec import NetworkSpec


class Model(nn.Module):
    """`module(**module.encode(X))` is a regressor's `predict(X)`, or a classifier's `predict_proba(X)`.

    If the members have different plans, the tensors of the second are named `numbers_1` and so on.
    """

    def __init__(self, model: Ensemble) -> None:
        super().__init__()
        self._plans, self._target = model.plans, model.target
        self._member_plans = [model.plans.index(member.plan) for member in model.members]
        trained = zip(model.groups, cycle(model.record.settings_by_group))
        rules = {group.network: NetworkSpec.from_record(settings).step_rule for group, settings in trained}
        self.members = nn.ModuleList(
            TorchNetwork(each.network, rules[each.network], each.weights) for each in model.members
        )
        self.shares = nn.Buffer(
            tensor([member.share / model.total_share for member in model.members]), persistent=False
        )
        self.center = nn.Buffer(tensor(0 if model.target.center is None else model.target.center))
        self.scale = nn.Buffer(tensor(1 if model.target.scale is None else model.target.scale))
        self.eval()

    def encode(self, X: Any) -> dict[str, Tensor]:
        """Whatever `predict` takes, as the tensors that this module and its members take, on its device."""
        table, tensors = conform_table(X, self._plans[0].schema, "this module"), {}
        for number, plan in enumerate(self._plans):
            for part, values in plan.encode(table).parts.items():
                if part == "operands":  # the numbers have what is made of them
                    continue
                if issparse(values):
                    places, entries = tensor(values.tocoo().coords, np.int64), tensor(values.data)
                    found = torch.sparse_coo_tensor(
                        places, entries, values.shape, check_invariants=True
                    ).coalesce()
                else:
                    found = tensor(values, np.int64 if part == "codes" else values.dtype)
                precision = self.scale.dtype if found.is_floating_point() else None
                tensors[_name(part, number)] = found.to(self.scale.device, precision)
        return tensors

    def forward(self, *parts: Tensor | None, **named_parts: Tensor | None) -> Tensor:
        """Takes `numbers`, `codes`, `pixels` and `sparse`, and any other part of `encode` by name."""
        target, given = self._target, dict(zip(PARTS, parts, strict=False)) | named_parts
        pairs = zip(self.members, self._member_plans, strict=True)
        z = torch.stack([self._last_layer(member, plan, given) for member, plan in pairs])
        z = torch.cat([-z, z], -1) if target.is_binary else z[..., : target.outputs]
        values = predict(target.objective, z) * self.scale + self.center
        if target.floor is not None:
            values = torch.maximum(values, values.new_tensor(target.floor))
        values = (values * self.shares[:, None, None]).sum(0)
        if target.exposure:
            require(given.get("exposure") is not None, "This model needs `exposure`, as `encode` gives it.")
            values = values * cast(Tensor, given["exposure"])
        return values[:, 0] if target.is_regression and target.is_vector else values

    def _last_layer(self, member: nn.Module, plan: int, given: dict[str, Tensor | None]) -> Tensor:
        """As `from_baseline`."""
        z = member(*(given.get(_name(part, plan)) for part in PARTS))
        offset, spread = given.get(_name("offset", plan)), given.get(_name("spread", plan))
        if spread is not None and counts_in_spreads(self._target.objective):
            z = z * spread
        return cast(Tensor, z if offset is None else z + offset)


def _name(part: str, plan: int) -> str:
    return f"{part}_{plan}" if plan else part
