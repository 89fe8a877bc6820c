"""Work that releases the GIL, as NumPy's and the kernels' does, on several threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def side_by_side(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """The function's result for each item, in order, from at most so many threads."""
    if min(threads, len(items)) <= 1:
        return list(map(function, items))
    context = copy_context()  # which says where warnings go, and holds a stream's tally of unreadable cells
    with ThreadPoolExecutor(threads, thread_name_prefix="plainnet") as pool:
        return list(pool.map(lambda item: context.copy().run(function, item), items))
