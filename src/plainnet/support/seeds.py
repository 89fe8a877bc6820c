"""Seeds, and random numbers that belong to rows."""

from typing import Any

import numpy as np


def draw_seed(random_state: Any) -> int:
    if isinstance(random_state, int):  # as on the command line, which then needs no scikit-learn
        return int(np.random.RandomState(random_state).randint(2**31))
    from sklearn.utils import check_random_state

    return int(check_random_state(random_state).randint(2**31))


def row_draws(seed: list[int], first: int, count: int) -> np.ndarray:
    """A uniform number for each of `count` rows from row `first`, whatever chunks the rows come in."""
    return np.random.Generator(np.random.PCG64(seed).advance(first)).random(count)
