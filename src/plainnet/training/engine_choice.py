"""Which engine trains a network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.interface import Engine, MemberState
from plainnet.network.rows import Examples
from plainnet.network.spec import Network
from plainnet.training.settings import Settings

EngineName = Literal["auto", "fused", "torch"]


@dataclass(frozen=True)
class Hardware:
    engine: EngineName = "auto"
    device: str = "auto"
    threads: int = 1


def start_engine(
    hardware: Hardware,
    network: Network,
    settings: Settings,
    members: Sequence[MemberState],
    examples: Examples,
) -> Engine:
    return FusedEngine(network, settings.step_rule, members, hardware.threads)
