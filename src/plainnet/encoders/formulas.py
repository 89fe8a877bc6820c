"""Arithmetic on two columns of numbers, such as "debt / income"."""

from typing import Literal, NamedTuple

import numpy as np

LARGEST_RESULT = 1e150  # so that a result that overflows is still a number


class Formula(NamedTuple):
    """left + constant·right, left × right, or left / max(right, constant).

    A sum with a negative constant is a difference. A ratio's constant is a small positive floor, so that it
    is continuous and finite everywhere.
    """

    left: str
    operation: Literal["+", "×", "/"]
    right: str
    constant: float = 1.0

    @property
    def name(self) -> str:
        """As a person would write it."""
        if self.operation != "+":
            return f"{self.left} {self.operation} {self.right}"
        factor = "" if abs(self.constant) == 1 else f"{abs(self.constant):g} × "
        return f"{self.left} {'−' if self.constant < 0 else '+'} {factor}{self.right}"

    def apply(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Its (rows,) values, from those of its two columns, which are finite."""
        with np.errstate(over="ignore"):
            if self.operation == "+":
                values = left + self.constant * right
            elif self.operation == "×":
                values = left * right
            else:
                values = left / np.maximum(right, self.constant)
        return np.minimum(np.maximum(values, -LARGEST_RESULT), LARGEST_RESULT)
