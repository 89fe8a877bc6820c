"""From the `random_state` parameter to a seed."""

from typing import Any

import numpy as np


def draw_seed(random_state: Any) -> int:
    if isinstance(random_state, int):  # as on the command line, which then needs no scikit-learn
        return int(np.random.RandomState(random_state).randint(2**31))
    from sklearn.utils import check_random_state

    return int(check_random_state(random_state).randint(2**31))
