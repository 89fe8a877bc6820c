"""The normal equation, θ = (XᵀX)⁻¹Xᵀy, as the textbook writes it."""

from collections.abc import Iterable

import numpy as np

from plainnet.support.errors import require, warn
from plainnet.support.wording import option
from plainnet.training.linear.least_squares import EPSILON
from plainnet.training.linear.problem import Block

_FEWEST_DIGITS = 6


def normal_equation(blocks: Iterable[Block], intercept: bool, alpha: float) -> np.ndarray:
    """θ as (columns, targets). Forming XᵀX squares the condition number, so this warns when that matters."""
    gram, moments = np.zeros(()), np.zeros(())
    with np.errstate(over="ignore", invalid="ignore"):
        for block in blocks:
            weighted = block.columns * block.weights
            gram = gram + weighted @ block.columns.T  # XᵀX
            moments = moments + weighted @ block.targets.T  # Xᵀy
    require(
        np.isfinite(gram).all() and np.isfinite(moments).all(),
        "The values are too large for the normal equation, which squares them. "
        f"Use {option('solver', 'auto')}.",
    )
    penalised = np.arange(int(intercept), len(gram))
    gram[penalised, penalised] += alpha

    # Equal diagonals, so that the condition number measures collinearity and not the choice of units.
    norms = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1.0))[:, None]
    eigenvalues, vectors = np.linalg.eigh(gram / norms / norms.T)
    kept = eigenvalues > len(gram) * EPSILON * eigenvalues[-1]
    if not kept.all():
        warn(
            "XᵀX is singular to working precision, so the normal equation is unreliable here and its "
            f"coefficients may have no correct digit. Use {option('solver', 'auto')}."
        )
    elif (condition := eigenvalues[-1] / eigenvalues[0]) * EPSILON > 10.0**-_FEWEST_DIGITS:
        warn(
            f"XᵀX is ill-conditioned (condition number {condition:.0e}), so the normal equation is "
            f"unreliable here: expect about {-np.log10(condition * EPSILON):.0f} correct digits. "
            f"Use {option('solver', 'auto')}."
        )
    vectors = vectors[:, kept]
    return vectors @ (vectors.T @ (moments / norms) / eigenvalues[kept, None]) / norms
