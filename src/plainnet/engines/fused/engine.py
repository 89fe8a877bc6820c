"""The fused engine: members' buffers, and how their work is spread over threads."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod

import numpy as np

from plainnet.encoders.rows import Examples
from plainnet.engines.fused.layout import Layout, aligned_zeros
from plainnet.engines.fused.records import GRADIENT_TOTALS, LOSS_TOTAL, METRIC_TOTAL, WEIGHT_TOTAL
from plainnet.engines.fused.threads import WORTH_A_THREAD, Threads
from plainnet.engines.fused.workspace import Chunk, Workspace
from plainnet.engines.interface import MemberState, Pass, StepRule, Totals, checked_rows
from plainnet.model.layers import Weights
from plainnet.model.network import Network
from plainnet.support.errors import ensure

FORWARD_BATCH = 96  # rows at a time when nothing is trained: few enough to stay in cache

# Multiply-adds in a step for each worker in a team; with fewer, passing weights between cores costs more.
_STEP_WORK_PER_WORKER = 1.5e6


class _Member:
    def __init__(self, layout: Layout, state: MemberState, adam: bool) -> None:
        self.seed, self.steps = state.seed, state.steps
        moments, bounds = 2 if adam else 1, layout.network.bounds
        whole = aligned_zeros((5 if bounds else 1 + moments) * layout.size).reshape(-1, layout.size)
        self.buffer = whole[: 1 + moments]  # the weights, then their moments
        for buffer, side in zip(whole[3:], bounds or (), strict=True):
            layout.write(buffer, side)
        self.address = np.array([self.buffer.ctypes.data], np.int64)
        self.remembered: np.ndarray | None = None
        rates = state.sparse_rates
        self.sparse_rates = None if rates is None else np.array(rates, np.float32)
        ensure(
            rates is None or rates.shape == (layout.inputs["sparse"],), "Each sparse column needs one rate."
        )
        layout.write_weights(self.buffer[0], state.weights)
        if state.remembered is not None:
            self.remembered = np.zeros_like(self.buffer[0])
            layout.write_weights(self.remembered, state.remembered)
        for buffer, given in zip(self.buffer[1:], (state.first_moments, state.second_moments), strict=False):
            if given is not None:
                layout.write(buffer, given)


class FusedEngine:
    """See `Engine`. Members train on a thread each; spare threads join in teams on large networks."""

    def __init__(
        self, network: Network, rule: StepRule, members: Sequence[MemberState], threads: int = 1
    ) -> None:
        ensure(len(rule.dropout) <= len(network.hidden), "There are more dropout rates than hidden layers.")
        self._network, self._rule, self._layout = network, rule, Layout(network)
        self._members = [_Member(self._layout, state, rule.optimizer != "sgd") for state in members]
        self._threads = Threads(threads)
        lanes = min(threads, len(members))
        self._training_spaces = [Workspace(self._layout, rule, threads) for _ in range(lanes)]
        self._forward_spaces: list[Workspace] = []

    def load(self, examples: Examples) -> Chunk:
        self._network.check_examples(examples)
        return Chunk(examples.rows, examples)

    def _row_work(self, chunk: Chunk) -> float:
        """Roughly the multiply-adds in a row's forward pass; a sparse weight costs a trip to memory."""
        nonzeros = chunk.nonzeros / max(chunk.length, 1)
        return self._network.dense_products + 8 * nonzeros * self._layout.inputs["sparse_stride"] + 500

    def train(self, chunk: Chunk, passes: Mapping[int, Pass]) -> dict[int, Totals]:
        rule, threads = self._rule, self._threads.count
        lazy_weights = rule.lazy_sparse * prod(
            self._layout.inputs[key] for key in ("sparse", "sparse_stride")
        )
        step_work = 3 * rule.batch_size * self._row_work(chunk) + 10 * (self._layout.size - lazy_weights)
        pass_work = step_work * max(len(each.rates) for each in passes.values())
        side_by_side = threads if pass_work > WORTH_A_THREAD else 1
        totals, waiting = {}, list(passes)
        while waiting:
            wave, waiting = waiting[:side_by_side], waiting[side_by_side:]
            team = max(1, min(side_by_side // len(wave), int(step_work / _STEP_WORK_PER_WORKER)))
            jobs = []
            for index, space in zip(wave, self._training_spaces, strict=False):
                jobs += self._training_jobs(space, chunk, self._members[index], passes[index], team)
            sums = np.reshape(self._threads.run(jobs, pass_work), (len(wave), team, -1)).sum(axis=1)
            for index, space, member_sums in zip(wave, self._training_spaces, sums, strict=False):
                steps = len(passes[index].rates)
                self._members[index].steps += steps
                totals[index] = Totals(
                    *_row_totals(member_sums),
                    steps,
                    member_sums[GRADIENT_TOTALS:],
                    space.take_unit_gradients(),
                )
        return totals

    def _training_jobs(
        self, space: Workspace, chunk: Chunk, member: _Member, work: Pass, team: int
    ) -> list[Callable[[], np.ndarray]]:
        order, rates = work.checked(chunk.length, self._rule.batch_size)
        space.prepare(chunk, order, member.sparse_rates)
        run = partial(
            space.run, chunk, member.address, order, self._threads.stop, rates=rates, seed=member.seed
        )
        return [partial(run, first_step=member.steps, worker=worker, workers=team) for worker in range(team)]

    def _forward(
        self, chunk: Chunk, rows: Mapping[int, np.ndarray], outputs: Mapping[int, np.ndarray]
    ) -> dict[int, np.ndarray]:
        """Run each member on its rows, in pieces of a fixed size so that sums do not depend on threads."""
        piece_rows = FORWARD_BATCH * 20
        pieces = [
            (index, slice(start, start + piece_rows))
            for index, order in rows.items()
            for start in range(0, len(order), piece_rows)
        ]
        work = self._row_work(chunk) * sum(map(len, rows.values()))
        lanes = max(1, min(self._threads.count, len(pieces), int(work / WORTH_A_THREAD)))
        while len(self._forward_spaces) < lanes:
            self._forward_spaces.append(Workspace(self._layout, StepRule(FORWARD_BATCH)))
        piece_sums = np.empty((len(pieces), GRADIENT_TOTALS))

        def run_lane(lane: int) -> None:
            space = self._forward_spaces[lane]
            for number in range(lane, len(pieces), lanes):
                index, piece = pieces[number]
                order, out = (
                    checked_rows(rows[index][piece], chunk.length),
                    outputs[index][piece] if outputs else None,
                )
                space.prepare(chunk, order)
                sums = space.run(chunk, self._members[index].address, order, self._threads.stop, outputs=out)
                piece_sums[number] = sums[:GRADIENT_TOTALS]

        self._threads.run([partial(run_lane, lane) for lane in range(lanes)], work / lanes)
        totals = {index: np.zeros(GRADIENT_TOTALS) for index in rows}
        for (index, _), sums in zip(pieces, piece_sums, strict=True):
            totals[index] += sums
        return totals

    def score(self, chunk: Chunk, rows: Mapping[int, np.ndarray]) -> dict[int, Totals]:
        return {index: Totals(*_row_totals(sums)) for index, sums in self._forward(chunk, rows, {}).items()}

    def outputs(self, chunk: Chunk, rows: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        outputs = {
            index: np.empty((len(order), self._network.outputs), np.float32) for index, order in rows.items()
        }
        self._forward(chunk, rows, outputs)
        return outputs

    def remember(self, members: Sequence[int]) -> None:
        for member in (self._members[index] for index in members):
            if member.remembered is None:
                member.remembered = np.empty_like(member.buffer[0])
            member.remembered[:] = member.buffer[0]

    def recall(self) -> None:
        for member in self._members:
            if member.remembered is not None:
                member.buffer[0] = member.remembered

    def weights(self, member: int) -> Weights:
        return self._layout.read(self._members[member].buffer[0])

    def state(self, member: int) -> MemberState:
        chosen = self._members[member]
        weights, *moments = map(self._layout.read, chosen.buffer)
        second_moments = moments[1] if len(moments) > 1 else None
        remembered = None if chosen.remembered is None else self._layout.read(chosen.remembered)
        return MemberState(
            weights, chosen.seed, chosen.steps, moments[0], second_moments, chosen.sparse_rates, remembered
        )

    def close(self) -> None:
        self._threads.close()


def _row_totals(sums: np.ndarray) -> tuple[float, float, float]:
    return float(sums[WEIGHT_TOTAL]), float(sums[LOSS_TOTAL]), float(sums[METRIC_TOTAL])
