"""The torch engine: how members' passes are cut into blocks of steps, and sent to the device."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor

from plainnet.encoders.rows import Examples
from plainnet.engines.interface import MemberState, Pass, StepRule, Totals
from plainnet.engines.torch.chunk import Batches, Chunk
from plainnet.engines.torch.graphs import Replayed
from plainnet.engines.torch.noise import first_counters
from plainnet.engines.torch.optimizers import plan_updates
from plainnet.engines.torch.parameters import Parameters
from plainnet.engines.torch.ranks import Ranks
from plainnet.engines.torch.sharing import own_share
from plainnet.engines.torch.steps import Stepper
from plainnet.model.network import Network, Weights
from plainnet.support.errors import InputError, require

_MOST_BLOCK_STEPS = 32  # more take longer to capture, and gain little
_GPU_BLOCK_VALUES, _CPU_BLOCK_VALUES = (
    2**27,
    2**22,
)  # floats that a block may hold, unless one step needs more
_PRODUCTS_PER_THREAD = 8_000_000  # in a forward pass; with fewer, threads mostly wait for each other
_ENTRY_VALUES = 24  # floats' worth of indexes for each sparse entry


class TorchEngine:
    """See `Engine`. All members step together; one that has no batch left takes steps that change nothing.

    With `ranks`, each of them makes the same calls, works on its share of the rows, and gets the same result.
    """

    def __init__(
        self,
        network: Network,
        rule: StepRule,
        members: Sequence[MemberState],
        device: str = "cpu",
        threads: int = 1,
        ranks: Ranks | None = None,
    ) -> None:
        require(len(rule.dropout) <= len(network.hidden), "There are more dropout rates than hidden layers.")
        self._network, self._rule, self._ranks = network, rule, ranks
        self._device, self._count = torch.device(device), len(members)
        self._stream = torch.cuda.Stream(self._device) if self._device.type == "cuda" else None
        self._block_values = _CPU_BLOCK_VALUES if self._device.type == "cpu" else _GPU_BLOCK_VALUES
        step_products = (
            len(members) * rule.batch_size * network.dense_products // (ranks.size if ranks else 1)
        )
        useful_threads = step_products // _PRODUCTS_PER_THREAD if self._device.type == "cpu" else 1
        self._threads = max(1, min(threads, useful_threads))
        self._seeds = [member.seed for member in members]
        self._steps = np.array([member.steps for member in members], np.int64)
        self._sparse_rates = [member.sparse_rates for member in members]
        self._entries = 1  # room in a training batch; it only grows, since each size needs a graph of its own
        with self._working():
            self._parameters = Parameters(network, rule, members, self._device)
            self._stepper = Stepper(self._parameters, rule, ranks)
            self._remembered = {
                index: self._parameters.pack(member.remembered)
                for index, member in enumerate(members)
                if member.remembered is not None
            }
        self._train = self._stepper.train if self._stream is None or ranks else Replayed(self._stepper.train)

    @contextmanager
    def _working(self) -> Iterator[None]:
        """Our own stream, threads and precision, with the caller's put back afterwards."""
        with ExitStack() as stack:
            stack.enter_context(torch.no_grad())
            stack.enter_context(torch.autocast(self._device.type, enabled=False))
            if self._stream is not None:
                stack.enter_context(torch.cuda.stream(self._stream))
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(self._threads)
            try:
                yield
            except torch.OutOfMemoryError as error:
                raise InputError(
                    f"The data and the networks do not fit in the memory of {self._device}. "
                    'Lower batch_size or members, or use device="cpu".'
                ) from error

    def load(self, examples: Examples) -> Chunk:
        examples.check(self._network)
        with self._working():
            return Chunk(examples, self._device)

    def _lay_out(
        self, chunk: Chunk, orders: Mapping[int, np.ndarray], steps: int, batch: int
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """Row numbers (members, steps, batch), batches' real rows (steps, members), and most entries."""
        rows, lengths = np.zeros((self._count, steps * batch), np.int64), np.zeros(self._count, np.int64)
        entries = 1
        for index, order in orders.items():
            if not len(order):
                continue
            require(order.min() >= 0 and order.max() < chunk.length, "A row number is out of range.")
            rows[index, : len(order)], rows[index, len(order) :], lengths[index] = order, order[0], len(order)
            if chunk.row_nonzeros is not None:
                starts = np.arange(0, len(order), batch)
                entries = max(
                    entries, np.add.reduceat(chunk.row_nonzeros[order], starts, dtype=np.int64).max()
                )
        counts = np.clip(lengths - batch * np.arange(steps)[:, None], 0, batch)
        return rows.reshape(self._count, steps, batch), counts, int(entries)

    def _row_values(self, chunk: Chunk) -> float:
        nonzeros = 0 if chunk.row_nonzeros is None else chunk.row_nonzeros.mean()
        return self._count * (self._stepper.row_values + _ENTRY_VALUES * nonzeros)

    def _run(
        self,
        function: Callable[[Batches], Tensor],
        chunk: Chunk,
        plan: Mapping[str, np.ndarray | Tensor],
        block_steps: int,
        entries: int,
    ) -> np.ndarray:
        """Each block's result. The plan goes up before the first block, and results come down at the end."""
        tensors = {name: torch.as_tensor(array, device=self._device) for name, array in plan.items()}
        tensors["rows"] = tensors["rows"].transpose(0, 1).contiguous()
        results = []
        for start in range(0, len(tensors["rows"]), block_steps):
            block = {name: tensor[start : start + block_steps] for name, tensor in tensors.items()}
            gathered = chunk.gather(block.pop("rows"), block.pop("counts"), entries)
            results.append(function(gathered | block))
        return torch.stack(results).cpu().numpy()

    def train(self, chunk: Chunk, passes: Mapping[int, Pass]) -> dict[int, Totals]:
        for work in passes.values():
            require(
                len(work.rates) == -(-len(work.order) // self._rule.batch_size),
                "Each batch needs one learning rate.",
            )
        layers = len(self._network.layer_shapes)
        sums = np.zeros((self._count, 3 + layers + sum(self._network.hidden)))
        if any(len(work.order) for work in passes.values()):
            with self._working():
                sums = self._train_blocks(chunk, passes).sum(axis=0, dtype=np.float64)
            if self._ranks:  # the gradients' totals are the whole batches' already
                sums[:, :3] = self._ranks.summed(sums[:, :3])
        totals = {}
        for index, work in passes.items():
            self._steps[index] += len(work.rates)
            squares, units = np.split(sums[index, 3:], [layers])
            totals[index] = Totals(*self._row_totals(sums[index], chunk), len(work.rates), squares, units)
        return totals

    def _train_blocks(self, chunk: Chunk, passes: Mapping[int, Pass]) -> np.ndarray:
        longest = max(len(work.order) for work in passes.values())
        batch = min(self._rule.batch_size, longest)
        step_values = batch * self._row_values(chunk) + 2 * self._count * self._stepper.gradient_size
        most = int(np.clip(self._block_values // step_values, 1, _MOST_BLOCK_STEPS))
        blocks = -(-longest // (batch * most))
        block_steps = -(-longest // (batch * blocks))  # equal blocks, with as few idle steps as can be

        orders = {index: work.order for index, work in passes.items()}
        rows, counts, entries = self._lay_out(chunk, orders, blocks * block_steps, batch)
        rates = np.zeros(counts.shape)
        for index, work in passes.items():
            rates[: len(work.rates), index] = work.rates
        steps = self._steps + np.arange(len(counts))[:, None]
        plan: dict[str, np.ndarray | Tensor] = {
            "rows": rows,
            "counts": counts,
            "updates": plan_updates(self._rule, rates, steps, counts > 0),
            "counters": (counters := first_counters(np.array(self._seeds), steps, len(self._network.hidden))),
        }
        if self._ranks:
            share = own_share(self._ranks, self._network, chunk, rows, counts)
            plan |= {"rows": share.rows, "counts": share.counts, "counters": counters + share.draws_before}
            plan["whole_counts"], entries = counts, share.entries
        if entries > self._entries:
            self._entries = entries + entries // 8
        return self._run(self._train, chunk, plan, block_steps, self._entries)

    def _forward(
        self, function: Callable[[Batches], Tensor], chunk: Chunk, orders: Mapping[int, np.ndarray]
    ) -> np.ndarray:
        longest = max(map(len, orders.values()))
        batch = int(np.clip(self._block_values // self._row_values(chunk), 1, longest))
        rows, counts, entries = self._lay_out(chunk, orders, -(-longest // batch), batch)
        with self._working():
            return self._run(function, chunk, {"rows": rows, "counts": counts}, 1, entries)

    def _row_totals(self, sums: np.ndarray, chunk: Chunk) -> tuple[float, float, float]:
        unit = chunk.largest_unit if self._network.loss == "squared_error" else 1
        return float(sums[0]), float(sums[1]), float(sums[2] * unit)

    def score(self, chunk: Chunk, rows: Mapping[int, np.ndarray]) -> dict[int, Totals]:
        sums = np.zeros((self._count, 3))
        if self._ranks:
            rows = {index: order[self._ranks.rank :: self._ranks.size] for index, order in rows.items()}
        if any(map(len, rows.values())):
            sums = self._forward(self._stepper.score, chunk, rows).sum(axis=0, dtype=np.float64)
        if self._ranks:
            sums = self._ranks.summed(sums)
        return {index: Totals(*self._row_totals(sums[index], chunk)) for index in rows}

    def outputs(self, chunk: Chunk, rows: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        outputs = np.empty((self._count, 0, self._network.outputs), np.float32)
        if any(map(len, rows.values())):
            outputs = np.concatenate(self._forward(self._stepper.outputs, chunk, rows), axis=1)
        return {index: outputs[index, : len(order)] for index, order in rows.items()}

    def remember(self, members: Sequence[int]) -> None:
        dense, sparse = self._parameters.dense, self._parameters.sparse
        with self._working():
            for index in members:
                self._remembered[index] = dense[0, index].clone(), sparse[0, index].clone()

    def recall(self) -> None:
        dense, sparse = self._parameters.dense, self._parameters.sparse
        with self._working():
            for index, weights in self._remembered.items():
                dense[0, index], sparse[0, index] = weights

    def weights(self, member: int) -> Weights:
        with self._working():
            return self._parameters.read(member)

    def state(self, member: int) -> MemberState:
        with self._working():
            weights, *moments = (
                self._parameters.read(member, copy) for copy in range(len(self._parameters.dense))
            )
            remembered = self._remembered.get(member)
            best = None if remembered is None else self._parameters.unpack(*remembered)
        second_moments = moments[1] if len(moments) > 1 else None
        seed, steps = self._seeds[member], int(self._steps[member])
        return MemberState(weights, seed, steps, moments[0], second_moments, self._sparse_rates[member], best)

    def close(self) -> None:
        if self._stream is not None:
            self._stream.synchronize()  # after Ctrl-C, a graph may still be running
        self._train = self._stepper.train  # lets go of the graphs
