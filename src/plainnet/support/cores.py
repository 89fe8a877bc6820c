"""How many threads to use."""

from functools import cache

from plainnet.support.caller import option
from plainnet.support.errors import require


@cache
def usable_cores() -> int:
    """The cores that this process may use, after its affinity mask and any container's CPU quota."""
    from joblib import cpu_count

    return int(cpu_count())


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None and -1 mean every usable core, -2 all but one, and so on."""
    require(n_jobs != 0, f"{option('n_jobs')} cannot be 0: use a positive count, or -1 for every core.")
    if n_jobs is None:
        return usable_cores()
    return n_jobs if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs)
