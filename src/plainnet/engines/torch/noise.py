"""The fused engine's dropout masks, in tensor arithmetic.

They are a hash of where they are used, so they need no generator, and a seed gives the same masks on every
engine and device.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from plainnet.engines.interface import StepRule


def _hash(x: Any) -> Any:
    """lowbias32 on int32, whose products wrap as unsigned ones do. The masks undo the shifts' sign bits."""
    x = (x ^ (x >> 16) & 0xFFFF) * 0x7FEB352D
    x = (x ^ (x >> 15) & 0x1FFFF) * (0x846CA68B - 2**32)
    return x ^ (x >> 16) & 0xFFFF


@dataclass(frozen=True)
class Noise:
    """The masks of one step of one member."""

    rule: StepRule
    seed: int
    step: int
    first_row: int = 0  # in the whole batch, where a rank has only a part of it

    def kept(
        self, stream: int, shape: Sequence[int], dropout: float, device: Any, whole: bool = False
    ) -> Tensor:
        """Which values of a (rows, …) tensor dropout leaves. With `whole`, it spans every rank's rows."""
        terms = np.array([[self.seed], [self.step], [stream]]).astype(np.int32)
        first = int(_hash(_hash(_hash(terms[0]) + terms[1]) + terms[2])[0])
        skipped = 0 if whole else self.first_row * prod(shape[1:])
        counters = torch.arange(skipped, skipped + prod(shape), dtype=torch.int32, device=device) + first
        return (((_hash(counters) >> 8) & 0xFFFFFF) >= math.ceil(np.float32(dropout) * 2**24)).view(*shape)
