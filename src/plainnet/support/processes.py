"""Other processes, through joblib: a fresh interpreter, or the user's backend, such as a Dask cluster."""

import faulthandler
import multiprocessing
import os
import re
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from plainnet.support.errors import Messages
from plainnet.support.wording import called_from, on_command_line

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


_LONGEST_WAIT = 1e6  # seconds; the system's timers overflow not far beyond
_ORPHAN_GRACE = 5


class ProcessError(Exception):
    """The process crashed, or ran out of time."""


def call_in_subprocess(
    function: Callable[..., Result], *arguments: Any, time_limit: float = _LONGEST_WAIT
) -> Result:
    """Return or raise what the call does, and repeat its notices and warnings in this process."""
    from joblib.externals import loky

    wait, caller = min(time_limit, _LONGEST_WAIT), multiprocessing.current_process()
    # A pool's worker may have no children lest it orphan them, and this child ends itself.
    is_daemon, caller.daemon = caller.daemon, False
    executor = loky.ProcessPoolExecutor(1, timeout=_ORPHAN_GRACE)
    # On Windows, no other process can open a temporary file that is open here.
    with tempfile.TemporaryDirectory(prefix="plainnet-", ignore_cleanup_errors=True) as folder:
        (output := Path(folder, "output")).touch()
        try:
            future = executor.submit(_call, function, arguments, wait, on_command_line(), str(output))
            result, messages = future.result(wait)
        except TimeoutError:
            raise ProcessError(f"timed out: the time limit is {time_limit:g} s") from None
        except loky.BrokenProcessPool as error:
            codes = re.findall(r"exit codes of the workers are \{(.*?)\}", str(error))
            last_words = output.read_bytes().decode(errors="replace").strip().splitlines()[-1:]
            raise ProcessError(
                ": ".join(["its process crashed", *filter(None, codes), *last_words])
            ) from None
        finally:
            executor.shutdown(kill_workers=True)
            caller.daemon = is_daemon
    messages.repeat()
    return result


def _call(
    function: Callable[..., Any], arguments: tuple[Any, ...], wait: float, command_line: bool, output: str
) -> tuple[Any, Messages]:
    for stream in (1, 2):  # a library's chatter must not mix with the caller's results
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream)
    faulthandler.disable()
    faulthandler.dump_traceback_later(wait + _ORPHAN_GRACE, exit=True)  # in case the caller has been killed
    with (messages := Messages()).recording(), called_from(command_line):
        result = function(*arguments)
    return result, messages
