"""Spreading independent jobs over the joblib backend that the user has chosen, such as a Dask cluster."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Result = TypeVar("Result")


def can_fan_out() -> bool:
    """Whether `joblib.parallel_config` offers several workers, to a caller that is not one of them."""
    from joblib.parallel import get_active_backend

    backend, n_jobs = get_active_backend()
    return not backend.nesting_level and backend.effective_n_jobs(n_jobs or backend.default_n_jobs) > 1


def fan_out(function: Callable[..., Result], calls: Iterable[tuple[Any, ...]]) -> list[Result]:
    from joblib import Parallel, delayed

    return list(Parallel(batch_size=1)(delayed(_alone)(function, *arguments) for arguments in calls))


def _alone(function: Callable[..., Result], *arguments: Any) -> Result:
    from joblib import parallel_config

    with parallel_config(backend="sequential"):
        return function(*arguments)
