"""The fused engine: members' buffers, and how their work is spread over threads."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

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
from plainnet.support.threads import side_by_side

FORWARD_BATCH = 96  # rows at a time when nothing is trained: few enough to stay in cache
_FORWARD_JOB = 20 * FORWARD_BATCH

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
    """See `Engine`. Threads take members as they come free, and spare ones join teams on large networks."""

    def __init__(
        self, network: Network, rule: StepRule, members: Sequence[MemberState], threads: int = 1
    ) -> None:
        ensure(len(rule.dropout) <= len(network.hidden), "There are more dropout rates than hidden layers.")
        self._network, self._rule, self._layout = network, rule, Layout(network)
        lay_out = partial(_Member, self._layout, adam=rule.optimizer != "sgd")
        self._members = side_by_side(lay_out, members, threads if self._layout.inputs["sparse"] else 1)
        self._threads = Threads(threads)
        # Idle workspaces. A list's pop and append are atomic, so jobs take and return them without a lock.
        self._training_spaces = [Workspace(self._layout, rule, threads)]
        self._forward_spaces: list[Workspace] = []
        inputs = self._layout.inputs
        self._moving_weights = (
            self._layout.size - rule.lazy_sparse * inputs["sparse"] * inputs["sparse_stride"]
        )

    def load(self, examples: Examples) -> Chunk:
        self._network.check_examples(examples)
        return Chunk(examples.rows, examples)

    def _row_work(self, chunk: Chunk) -> float:
        """Roughly the multiply-adds in a row's forward pass; a sparse weight costs a trip to memory."""
        nonzeros = chunk.nonzeros / max(chunk.length, 1)
        return self._network.dense_products + 8 * nonzeros * self._layout.inputs["sparse_stride"] + 500

    def train(self, chunk: Chunk, passes: Mapping[int, Pass]) -> dict[int, Totals]:
        step_work = 3 * self._rule.batch_size * self._row_work(chunk) + 10 * self._moving_weights
        pass_work = step_work * max(len(each.rates) for each in passes.values())
        threads = self._threads.count if pass_work > WORTH_A_THREAD else 1
        # The members that are left over, when each thread has had as many, may get a team each.
        members, left_over = list(passes), len(passes) % threads
        team = min(threads // left_over, int(step_work / _STEP_WORK_PER_WORKER)) if left_over else 1
        alone, in_teams = (members[:-left_over], members[-left_over:]) if team > 1 else (members, [])
        while len(self._training_spaces) < min(threads, len(alone)) + len(in_teams):
            self._training_spaces.append(Workspace(self._layout, self._rule, self._threads.count))

        team_spaces = {index: self._training_spaces.pop() for index in in_teams}
        jobs: list[Callable[[], Any]] = [
            partial(self._train_alone, chunk, index, passes[index]) for index in alone
        ]
        for index, space in team_spaces.items():
            run = self._prepared(space, chunk, index, passes[index], team)
            jobs += [partial(run, worker=worker) for worker in range(team)]
        totals = dict(zip(alone, self._threads.run(jobs, pass_work, threads), strict=False))
        for index, space in team_spaces.items():
            totals[index] = self._finished(space, index, passes[index])
        return totals

    def _train_alone(self, chunk: Chunk, index: int, work: Pass) -> Totals:
        space = self._training_spaces.pop()
        self._prepared(space, chunk, index, work, team=1)()
        return self._finished(space, index, work)

    def _prepared(
        self, space: Workspace, chunk: Chunk, index: int, work: Pass, team: int
    ) -> Callable[..., None]:
        """What each worker calls to train a member in this space."""
        member, (order, rates) = self._members[index], work.checked(chunk.length, self._rule.batch_size)
        space.prepare(chunk, order, member.sparse_rates, team)
        given = chunk, member.address, order, self._threads.stop
        return partial(space.run, *given, rates=rates, seed=member.seed, first_step=member.steps)

    def _finished(self, space: Workspace, index: int, work: Pass) -> Totals:
        """A member's totals, taken from its space, which is then idle."""
        steps, sums, unit_gradients = len(work.rates), space.totals(), space.take_unit_gradients()
        self._members[index].steps += steps
        self._training_spaces.append(space)
        return Totals(*_row_totals(sums), steps, np.array(sums[GRADIENT_TOTALS:]), unit_gradients)

    def _forward(
        self, chunk: Chunk, rows: Mapping[int, np.ndarray], outputs: Mapping[int, np.ndarray]
    ) -> dict[int, Totals]:
        """Run each member on its rows, in jobs of a fixed size so that sums do not depend on threads."""
        jobs = []
        for index, given in rows.items():
            order = checked_rows(given, chunk.length)
            for start in range(0, len(order), _FORWARD_JOB):
                part = slice(start, start + _FORWARD_JOB)
                out = outputs[index][part] if outputs else None
                jobs.append(partial(self._forward_part, chunk, index, order[part], out))
        work = self._row_work(chunk) * sum(map(len, rows.values()))
        threads = max(1, min(self._threads.count, len(jobs), int(work / WORTH_A_THREAD)))
        while len(self._forward_spaces) < threads:
            self._forward_spaces.append(Workspace(self._layout, StepRule(FORWARD_BATCH)))
        totals = dict.fromkeys(rows, Totals(0.0, 0.0, 0.0))
        for index, (weight, loss, metric) in self._threads.run(jobs, work / max(len(jobs), 1), threads):
            before = totals[index]
            totals[index] = Totals(before.weight + weight, before.loss + loss, before.metric + metric)
        return totals

    def _forward_part(
        self, chunk: Chunk, index: int, order: np.ndarray, outputs: np.ndarray | None
    ) -> tuple[int, tuple[float, float, float]]:
        space = self._forward_spaces.pop()
        space.prepare(chunk, order)
        space.run(chunk, self._members[index].address, order, self._threads.stop, outputs=outputs)
        totals = _row_totals(space.totals())
        self._forward_spaces.append(space)
        return index, totals

    def score(self, chunk: Chunk, rows: Mapping[int, np.ndarray]) -> dict[int, Totals]:
        return self._forward(chunk, rows, {})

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


def _row_totals(sums: list[float]) -> tuple[float, float, float]:
    return sums[WEIGHT_TOTAL], sums[LOSS_TOTAL], sums[METRIC_TOTAL]
