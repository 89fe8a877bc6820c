"""The torch engine: the layers as modules, their gradients by autograd, and one member after another."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from plainnet.encoders.rows import Examples
from plainnet.engines.interface import MemberState, Pass, StepRule, Totals, checked_rows
from plainnet.engines.torch.batches import DeviceChunk, Noise
from plainnet.engines.torch.losses import losses
from plainnet.engines.torch.member import TorchMember
from plainnet.model.layers import Weights
from plainnet.model.network import Network
from plainnet.support.errors import InputError, ensure
from plainnet.support.team import ALONE, Team
from plainnet.support.wording import option

_STEPS_PER_BLOCK = 32  # the host waits for the device once a block, to score its outputs
_FORWARD_VALUES = 2**22  # floats in a forward pass when nothing is trained
_PRODUCTS_PER_THREAD = 8_000_000  # in a forward pass; with fewer, threads mostly wait for each other


class TorchEngine:
    """See `Engine`.

    In a `team`, each process works on its share of every batch, and all get the same result.
    """

    def __init__(
        self,
        network: Network,
        rule: StepRule,
        members: Sequence[MemberState],
        device: str = "cpu",
        threads: int = 1,
        team: Team = ALONE,
    ) -> None:
        ensure(len(rule.dropout) <= len(network.hidden), "There are more dropout rates than hidden layers.")
        self._network, self._rule, self._device, self._team = network, rule, torch.device(device), team
        self._rank, self._size = team.rank, team.size
        step_products = rule.batch_size * network.dense_products // self._size
        self._threads = max(1, min(threads, step_products // _PRODUCTS_PER_THREAD))
        with self._working():
            self._members = [TorchMember(network, rule, state, self._device) for state in members]

    @contextmanager
    def _working(self, training: bool = False) -> Iterator[None]:
        """Our own threads, precision and gradient mode, with the caller's put back afterwards."""
        with ExitStack() as stack:
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.set_grad_enabled(training))
            stack.enter_context(torch.autocast(self._device.type, enabled=False))
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(self._threads)
            try:
                yield
            except torch.OutOfMemoryError as error:
                raise InputError(
                    f"The data and the networks do not fit in the memory of {self._device}. Lower "
                    f"{option('batch_size')} or {option('members')}, or use {option('device', 'cpu')}."
                ) from error

    def load(self, examples: Examples) -> DeviceChunk:
        self._network.check_examples(examples)
        with self._working():
            return DeviceChunk(examples, self._device)

    def train(self, chunk: DeviceChunk, passes: Mapping[int, Pass]) -> dict[int, Totals]:
        with self._working(training=True):
            return {index: self._train(self._members[index], chunk, work) for index, work in passes.items()}

    def _train(self, member: TorchMember, chunk: DeviceChunk, work: Pass) -> Totals:
        size, network = self._rule.batch_size, self._network
        order, rates = work.checked(chunk.length, size)
        squares = {
            name: member.weights[name].new_zeros(()) for layer in network.dense for name in layer.shapes
        }
        biases = [list(layer.shapes)[1] for layer in network.dense[:-1]]
        units = {name: torch.zeros_like(member.weights[name]) for name in biases}
        sums, block = np.zeros(3), []
        for number, rate in enumerate(rates.tolist(), 1):
            *scored, gradients = self._step(member, chunk, order[(number - 1) * size : number * size], rate)
            block.append(scored)
            for name, total in squares.items():
                total += gradients[name].square().sum()
            for name, total in units.items():
                total += gradients[name].abs()
            if len(block) == _STEPS_PER_BLOCK or number == len(rates):
                rows, outputs, row_losses = zip(*block, strict=True)
                sums += self._sums(chunk, np.concatenate(rows), torch.cat(outputs), torch.cat(row_losses))
                block.clear()
                member.flush_denormals()
        by_layer = np.array([float(sum(layer.own(squares))) for layer in network.dense])
        by_unit = np.concatenate([np.empty(0), *(total.cpu().numpy() for total in units.values())])
        weight, loss, metric = self._over_the_team(sums)
        return Totals(weight, loss, metric, len(rates), by_layer, by_unit)

    def _step(
        self, member: TorchMember, chunk: DeviceChunk, rows: np.ndarray, rate: float
    ) -> tuple[Any, Any, Any, dict[str, Tensor]]:
        """Step on a batch. Returns this rank's rows, their outputs and losses, and the batch's gradients."""
        share = slice(len(rows) * self._rank // self._size, len(rows) * (self._rank + 1) // self._size)
        noise = Noise(self._rule, member.seed, member.steps, share.start)
        parts = chunk.gather(rows, share, noise)
        targets, weights, sparse = parts.pop("targets"), parts.pop("weights", 1.0), parts.get("sparse")
        outputs = member.module(**parts, noise=noise).expand(len(targets), -1)
        row_losses = losses(self._network.objective, outputs, targets, self._rule.label_smoothing)
        leaves = [
            sparse.used_weights if sparse and each.sparse else each.parameter
            for each in member.trained.values()
        ]
        found = torch.autograd.grad((row_losses * weights).sum() / len(rows), leaves, materialize_grads=True)
        gradients = dict(zip(member.trained, self._team.add_up(found), strict=True))
        member.step(gradients, rate, sparse)
        return rows[share], outputs.detach(), row_losses.detach(), gradients

    def _sums(self, chunk: DeviceChunk, rows: np.ndarray, outputs: Tensor, row_losses: Tensor) -> np.ndarray:
        """The rows' total weight, weighted loss and weighted metric."""
        examples = chunk.examples
        weights = (
            np.ones(len(rows)) if examples.weights is None else examples.weights[rows].astype(np.float64)
        )
        with np.errstate(over="ignore", invalid="ignore"):  # the loop reports a divergence
            metrics = self._network.objective.metrics(
                outputs.cpu().numpy(), examples.targets[rows], examples.target_units
            )
            return np.array([weights.sum(), weights @ row_losses.cpu().numpy(), weights @ metrics])

    def _over_the_team(self, sums: np.ndarray) -> list[float]:
        return np.sum(self._team.from_each(sums), axis=0).tolist()

    def _forward(
        self, member: int, chunk: DeviceChunk, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
        """A few of the rows at a time, with their outputs and losses."""
        rows, first = checked_rows(rows, chunk.length), self._network.dense[0]
        size = max(
            1, _FORWARD_VALUES // (16 * first.inputs + sum(self._network.hidden) + self._network.outputs)
        )
        for start in range(0, len(rows), size):
            parts = chunk.gather(some := rows[start : start + size], slice(0, len(some)))
            targets, _ = parts.pop("targets"), parts.pop("weights", None)
            outputs = self._members[member].module(**parts).expand(len(some), -1)
            yield some, outputs, losses(self._network.objective, outputs, targets, 0.0)

    def score(self, chunk: DeviceChunk, rows: Mapping[int, np.ndarray]) -> dict[int, Totals]:
        totals = {}
        with self._working():
            for index, order in rows.items():
                parts = self._forward(index, chunk, order[self._rank :: self._size])
                weight, loss, metric = self._over_the_team(
                    sum((self._sums(chunk, *part) for part in parts), np.zeros(3))
                )
                totals[index] = Totals(weight, loss, metric)
        return totals

    def outputs(self, chunk: DeviceChunk, rows: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        none = np.empty((0, self._network.outputs), np.float32)
        with self._working():
            return {
                index: np.vstack([none, *(z.cpu().numpy() for _, z, _ in self._forward(index, chunk, order))])
                for index, order in rows.items()
            }

    def remember(self, members: Sequence[int]) -> None:
        for member in (self._members[index] for index in members):
            member.remembered = {name: weights.clone() for name, weights in member.weights.items()}

    def recall(self) -> None:
        for member in self._members:
            for name, weights in (member.remembered or {}).items():
                member.weights[name].copy_(weights)

    def weights(self, member: int) -> Weights:
        return self._members[member].download(self._members[member].weights)

    def state(self, member: int) -> MemberState:
        return self._members[member].state()

    def close(self) -> None:
        """There is nothing to release."""
