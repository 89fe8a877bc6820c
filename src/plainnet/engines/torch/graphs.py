"""A block of steps as one CUDA graph, so that Python launches it in one call."""

from collections import deque
from collections.abc import Callable
from threading import Lock

import torch
from torch import Tensor

from plainnet.engines.torch.chunk import Batches

Function = Callable[[Batches], Tensor]

_MOST_GRAPHS = 3  # each keeps its block's memory
_BLOCKS_AHEAD = 3
_ONE_CAPTURE = Lock()  # PyTorch allows one at a time in a process


class _Graph:
    def __init__(self, function: Function, batches: Batches) -> None:
        self._batches = {name: tensor.clone() for name, tensor in batches.items()}
        self._graph = torch.cuda.CUDAGraph()
        with _ONE_CAPTURE:
            self._graph.capture_begin(capture_error_mode="thread_local")
            try:
                self._result = function(self._batches)
            finally:
                self._graph.capture_end()

    def __call__(self, batches: Batches) -> Tensor:
        for name, tensor in batches.items():
            self._batches[name].copy_(tensor)
        self._graph.replay()
        return self._result.clone()


class Replayed:
    """Stands in for `function`, on a stream other than the default.

    The first call with batches of some shape runs it, which loads its kernels. The second captures it.
    """

    def __init__(self, function: Function) -> None:
        self._function = function
        self._graphs: dict[object, _Graph | None] = {}  # the latest used comes last
        self._queued: deque[torch.cuda.Event] = deque()

    def __call__(self, batches: Batches) -> Tensor:
        shapes = tuple((name, tensor.shape) for name, tensor in batches.items())
        graph = None
        if shapes in self._graphs:
            graph = self._graphs.pop(shapes) or _Graph(self._function, batches)
        elif len(self._graphs) == _MOST_GRAPHS:
            self._queued[-1].synchronize()
            del self._graphs[next(iter(self._graphs))]
        self._graphs[shapes] = graph
        result = (graph or self._function)(batches)

        # The GPU always has work waiting, but never so much that Ctrl-C would have to wait for it.
        self._queued.append(torch.cuda.current_stream().record_event())
        if len(self._queued) > _BLOCKS_AHEAD:
            self._queued.popleft().synchronize()
        return result
