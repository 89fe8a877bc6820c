"""Rows with a few of their inputs spoilt afresh in each epoch, so that a network leans on no single one."""

from dataclasses import dataclass, replace

import numpy as np

from plainnet.encoders.plan import Plan
from plainnet.encoders.rows import Examples
from plainnet.encoders.statistics import MANY_LEVELS


@dataclass(frozen=True)
class InputNoise:
    swap_rate: float = 0.0  # about this share of the numbers take another row's value
    # The chance that a many-level category is read as "unknown". Its statistics stay, and so are learnt from.
    level_dropout: float = 0.0

    def spoilt(self, plan: Plan, examples: Examples, epoch: int) -> Examples:
        """The noise depends only on the epoch, so members get the same together as apart."""
        if not (self.swap_rate or self.level_dropout):
            return examples
        rows, rng = examples.rows, np.random.default_rng(epoch)
        # The last numbers come from other rows' targets: a swap could show a row its own.
        swappable = plan.inputs.numbers - sum(encoder.width for encoder, _ in plan.derived_numbers)
        if swaps := int(self.swap_rate * rows.length * swappable):
            numbers, columns = rows.parts["numbers"].copy(), rng.integers(swappable, size=swaps)
            takers, givers = rng.integers(rows.length, size=(2, swaps))
            numbers[takers, columns] = numbers[givers, columns]
            rows = replace(rows, numbers=numbers)
        many_levels = np.flatnonzero(np.array(plan.inputs.levels) > MANY_LEVELS)
        if self.level_dropout and len(many_levels):
            codes = rows.parts["codes"].copy()
            codes[:, many_levels] *= (
                rng.random((rows.length, len(many_levels)), np.float32) >= self.level_dropout
            )
            rows = replace(rows, codes=codes)
        return replace(examples, rows=rows)
