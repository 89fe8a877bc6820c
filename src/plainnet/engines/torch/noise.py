"""The fused engine's dropout masks, in tensor arithmetic.

They are a hash of where they are used, so they need no generator, and a seed gives the same masks on every
engine and device.
"""

import numpy as np
import torch
from torch import Tensor

from plainnet.engines.fused.noise import CATEGORY_STREAM, SPARSE_STREAM

_OTHER_STREAMS = sorted((CATEGORY_STREAM, SPARSE_STREAM))  # negative, so they index from the end


def _hash(x: Tensor) -> Tensor:
    """lowbias32 on int32, whose products wrap as unsigned ones do. The masks undo the shifts' sign bits."""
    x = (x >> 16).bitwise_and_(0xFFFF).bitwise_xor_(x).mul_(0x7FEB352D)
    x = (x >> 15).bitwise_and_(0x1FFFF).bitwise_xor_(x).mul_(0x846CA68B - 2**32)
    return (x >> 16).bitwise_and_(0xFFFF).bitwise_xor_(x)


def first_counters(seeds: np.ndarray, steps: np.ndarray, hidden_layers: int) -> Tensor:
    """(steps, members, streams) int32, from seeds (members,) and step numbers (steps, members)."""
    streams = np.array([*range(hidden_layers), *_OTHER_STREAMS])
    counters = torch.from_numpy(seeds[:, None].astype(np.int32))
    for term in (steps[..., None], streams):
        counters = _hash(counters) + torch.from_numpy(term.astype(np.int32))
    return _hash(counters)


def kept(counters: Tensor, stream: int, shape: tuple[int, ...], dropout: float) -> Tensor:
    """(steps, members, *shape) bool: what dropout leaves."""
    places = torch.arange(int(np.prod(shape)), dtype=torch.int32, device=counters.device)
    draws = (_hash(counters[..., stream, None] + places) >> 8).bitwise_and_(0xFFFFFF)
    return (draws >= int(np.ceil(np.float32(dropout) * 2**24))).unflatten(-1, shape)
