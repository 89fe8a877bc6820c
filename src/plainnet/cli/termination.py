"""Ending on SIGTERM by an exception, so that drafts and temporary folders are removed on the way out."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_EXIT_CODE = 128 + signal.SIGTERM
_SECONDS_BETWEEN_TRIES = 0.2


@contextmanager
def exiting_on_sigterm() -> Iterator[None]:
    """Native code that calls back into Python, as Polars does, may drop the exception or change it.

    So it is raised again until the block is left, and the exit code is the signal's whatever came out.
    """
    was_signalled = False

    def try_again(*_: object) -> None:
        if sys.exception() is None:  # otherwise it is on its way out, and clearing up
            sys.exit(_EXIT_CODE)

    def stop(*_: object) -> None:
        nonlocal was_signalled
        was_signalled = True
        signal.signal(signal.SIGALRM, try_again)
        signal.setitimer(signal.ITIMER_REAL, _SECONDS_BETWEEN_TRIES, _SECONDS_BETWEEN_TRIES)
        try_again()

    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        if was_signalled:
            signal.setitimer(signal.ITIMER_REAL, 0)
            sys.exit(_EXIT_CODE)
