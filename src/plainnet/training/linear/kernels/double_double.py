"""Residuals and gradients with about 32 digits, each number held as an unevaluated sum high + low.

Near the optimum, y − Xθ and Xᵀr are small differences of large terms, and float64 returns mostly rounding
error for them. The error-free sum and product below keep what rounding would drop. `np.longdouble` is no
substitute: on Windows and Apple silicon it is float64.
"""

from typing import Any

import numpy as np
from numba import float64
from numba.extending import intrinsic

from plainnet.support.jit import helper, inlined, kernel


@intrinsic
def _fused_multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return float64(float64, float64, float64), generate


@inlined
def _exact_sum(a: float, b: float) -> tuple[float, float]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@inlined
def _exact_product(a: float, b: float) -> tuple[float, float]:
    product = a * b
    return product, _fused_multiply_add(a, b, -product)


@helper
def _add_into(high: np.ndarray, low: np.ndarray, other_high: np.ndarray, other_low: np.ndarray) -> None:
    for i in range(len(other_high)):
        high[i], error = _exact_sum(high[i], other_high[i])
        low[i] += other_low[i] + error


@kernel
def add_gradient(
    columns: np.ndarray,  # (columns, rows)
    target: np.ndarray,  # (rows,)
    weights: np.ndarray,  # (rows,)
    theta: np.ndarray,  # (columns,)
    gradient: np.ndarray,  # (2, columns): the high and low parts
    scratch: np.ndarray,  # (4, rows)
) -> float:
    """Add Xᵀ(w·r) to `gradient`, where r = y − Xθ, and return Σ w·r²."""
    rows = len(target)
    high, low, term_high, term_low = scratch[0], scratch[1], scratch[2], scratch[3]
    for i in range(rows):
        high[i], low[i] = target[i], 0.0
    for j in range(len(theta)):
        column, factor = columns[j], -theta[j]
        for i in range(rows):
            product, product_error = _exact_product(column[i], factor)
            high[i], sum_error = _exact_sum(high[i], product)
            low[i] += product_error + sum_error

    squares = 0.0
    for i in range(rows):
        residual, rest = _exact_sum(high[i], low[i])
        high[i], error = _exact_product(residual, weights[i])
        low[i] = error + rest * weights[i]
        squares += high[i] * residual

    for j in range(len(theta)):
        column = columns[j]
        for i in range(rows):
            term_high[i], error = _exact_product(column[i], high[i])
            term_low[i] = error + column[i] * low[i]
        left = rows
        while left > 1:  # fold the upper half onto the lower: unlike a running sum, this vectorises
            half = (left + 1) // 2
            _add_into(term_high[:half], term_low[:half], term_high[half:left], term_low[half:left])
            left = half
        gradient[0, j], error = _exact_sum(gradient[0, j], term_high[0])
        gradient[1, j] += term_low[0] + error
    return squares
