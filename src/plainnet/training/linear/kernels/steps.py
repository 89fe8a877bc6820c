"""Gradient-descent steps on the mean squared error. The batch size alone makes the three descents differ."""

import numpy as np

from plainnet.support.jit import kernel


@kernel
def take_steps(
    starts: np.ndarray,  # X, in compressed sparse rows
    indices: np.ndarray,
    values: np.ndarray,
    targets: np.ndarray,  # (targets, rows)
    penalty: np.ndarray,  # (columns,): the share of a column's ridge penalty that each of its entries carries
    order: np.ndarray,  # the rows to visit
    batch_size: int,
    rate: float,
    theta: np.ndarray,  # (targets, columns), updated in place
    gradient: np.ndarray,  # (columns,), scratch: zero on entry and on return
) -> None:
    """For each batch of m rows: θ ← θ − η · (2/m) · Xᵀ(Xθ − y)."""
    step = 2.0 * rate / batch_size  # a short last batch takes a short step, so all rows count alike
    for output in range(len(theta)):
        coefficients, target = theta[output], targets[output]
        for first in range(0, len(order), batch_size):
            batch = order[first : first + batch_size]
            for row in batch:
                error = -target[row]
                for entry in range(starts[row], starts[row + 1]):
                    error += values[entry] * coefficients[indices[entry]]
                for entry in range(starts[row], starts[row + 1]):
                    j = indices[entry]
                    gradient[j] += error * values[entry] + penalty[j] * coefficients[j]
            if batch_size >= len(gradient):
                for j in range(len(gradient)):
                    coefficients[j] -= step * gradient[j]
                    gradient[j] = 0.0
            else:  # only the columns that the batch touched, since text has very many
                for row in batch:
                    for entry in range(starts[row], starts[row + 1]):
                        j = indices[entry]
                        coefficients[j] -= step * gradient[j]
                        gradient[j] = 0.0
