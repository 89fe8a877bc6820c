"""Sparing Python's cycle collector, in a process that is plainnet's own. A host's collector is left alone.

What imports and compiling create lives to the end, yet searching it would take a fifth of a small fit.
"""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_is_our_process = False


def spare_the_collector() -> None:
    global _is_our_process
    _is_our_process = True
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@contextmanager
def making_lasting_objects() -> Iterator[None]:
    """What exists when the block ends is never searched. Objects in no cycle are still freed."""
    if not _is_our_process:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
