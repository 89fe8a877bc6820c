"""How this process was started: by a fork, or by torchrun as one of several."""

import os
from dataclasses import dataclass

FIRST_PROCESS = os.getpid()  # that imported plainnet; any other is a fork of it


@dataclass(frozen=True)
class Launch:
    rank: int = 0
    size: int = 1
    local_rank: int = 0  # among those on this machine
    local_size: int = 1


def current_launch() -> Launch:
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return Launch()
    names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
    return Launch(*(int(os.environ[name]) for name in names))
