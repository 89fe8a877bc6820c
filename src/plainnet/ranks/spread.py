"""Members spread over the ranks of torchrun, each trained whole by one rank's fused engine."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from plainnet.encoders.rows import Examples
from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.fused.workspace import Chunk
from plainnet.engines.interface import MemberState, Pass, StepRule, Totals, add_up
from plainnet.model.layers import Weights
from plainnet.model.network import Network
from plainnet.ranks.group import Ranks

Value = TypeVar("Value")


class SpreadEngine:
    """See `Engine`. Only results pass between the ranks, so the weights are those of one process.

    Every rank must make the same calls. They meet at least once in `stretch` steps.
    """

    def __init__(
        self,
        network: Network,
        rule: StepRule,
        members: Sequence[MemberState],
        threads: int,
        ranks: Ranks,
        stretch: int,
    ) -> None:
        self._ranks, self._stretch, self._batch_size = ranks, stretch, rule.batch_size
        self._numbers = range(ranks.rank, len(members), ranks.size)  # of this rank's members
        self._engine = FusedEngine(network, rule, [members[number] for number in self._numbers], threads)

    def _own(self, by_member: Mapping[int, Value]) -> dict[int, Value]:
        return {own: by_member[number] for own, number in enumerate(self._numbers) if number in by_member}

    def _gathered(self, results: Mapping[int, Value]) -> dict[int, Value]:
        parts = self._ranks.from_each({self._numbers[own]: result for own, result in results.items()})
        return dict(sorted(pair for part in parts for pair in part.items()))

    def load(self, examples: Examples) -> Chunk:
        return self._engine.load(examples)

    def train(self, chunk: Chunk, passes: Mapping[int, Pass]) -> dict[int, Totals]:
        def train_from(first: int) -> dict[int, Totals]:
            end, size = first + self._stretch, self._batch_size
            own = {
                member: Pass(each.order[first * size : end * size], each.rates[first:end])
                for member, each in self._own(passes).items()
            }
            return self._gathered(self._engine.train(chunk, own) if own else {})

        steps = max(1, *(len(each.rates) for each in passes.values()))
        return add_up(map(train_from, range(0, steps, self._stretch)))

    def score(self, chunk: Chunk, rows: Mapping[int, np.ndarray]) -> dict[int, Totals]:
        return self._gathered(self._engine.score(chunk, self._own(rows)))

    def outputs(self, chunk: Chunk, rows: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        return self._gathered(self._engine.outputs(chunk, self._own(rows)))

    def remember(self, members: Sequence[int]) -> None:
        self._engine.remember(list(self._own(dict.fromkeys(members))))

    def recall(self) -> None:
        self._engine.recall()

    def weights(self, member: int) -> Weights:
        own, rank = divmod(member, self._ranks.size)
        return self._ranks.from_rank(rank, lambda: self._engine.weights(own))

    def state(self, member: int) -> MemberState:
        own, rank = divmod(member, self._ranks.size)
        return self._ranks.from_rank(rank, lambda: self._engine.state(own))

    def close(self) -> None:
        self._engine.close()
