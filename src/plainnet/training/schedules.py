"""The learning rate over a run."""

import numpy as np

from plainnet.training.settings import Schedule

WARM_UP = 0.1  # the share of the steps over which a decaying schedule first rises


def rate_factors(schedule: Schedule, first_step: int, count: int, total_steps: int) -> np.ndarray:
    """What the learning rate is multiplied by in `count` steps from `first_step` on."""
    if schedule == "constant":
        return np.ones(count)
    progress = np.minimum((first_step + np.arange(count) + 0.5) / total_steps, 1)
    left = (1 - progress) / (1 - WARM_UP)
    decay = left if schedule == "linear" else np.sin(np.pi / 2 * left) ** 2
    return np.where(progress < WARM_UP, progress / WARM_UP, decay)
