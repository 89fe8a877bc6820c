"""Seeds, and random numbers that belong to rows."""

from numbers import Integral
from typing import Any

import numpy as np

from plainnet.support.errors import require


def checked_seed(random_state: Any) -> int:
    """A user's `random_state`, where only a number will do."""
    require(
        isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32,
        f"random_state must be a whole number from 0 to {2**32 - 1}, not {random_state!r}.",
    )
    return int(random_state)


def draw_seed(random_state: Any) -> int:
    """A seed of our own, from a user's number, `RandomState` or None."""
    if isinstance(random_state, Integral):  # as on the command line, which then needs no scikit-learn
        return int(np.random.RandomState(checked_seed(random_state)).randint(2**31))
    from sklearn.utils import check_random_state

    return int(check_random_state(random_state).randint(2**31))


def row_draws(seed: list[int], first: int, count: int) -> np.ndarray:
    """A uniform number for each of `count` rows from row `first`, whatever chunks the rows come in."""
    return np.random.Generator(np.random.PCG64(seed).advance(first)).random(count)
