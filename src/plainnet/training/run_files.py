"""One run's file in a checkpoint: its members' weights and optimisers, and how far they have come."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from plainnet.engines.interface import MemberState
from plainnet.model.container import StoredDocument, write_document
from plainnet.support.errors import notice
from plainnet.support.files import remove_drafts
from plainnet.support.team import current_team
from plainnet.training.progress import Progress

FORMAT = "plainnet checkpoint"
FORMAT_VERSION = 2  # raised under the model file's rule

_TRAINING_PER_SAVING = 9  # so that saving takes at most a tenth of the time


@dataclass(frozen=True)
class RunState:
    progress: Progress
    members: list[MemberState]


def open_file(path: Path) -> StoredDocument:
    """Any file of a checkpoint, once its kind, version and checksum have been checked."""
    return StoredDocument(path, FORMAT, FORMAT_VERSION)


def write_file(path: Path, document: object) -> None:
    write_document(path, FORMAT, FORMAT_VERSION, document, private=True)


def read_run(path: Path) -> RunState:
    stored = open_file(path)
    return stored.convert(stored.fields, RunState)


@dataclass
class RunFile:
    """Every process of a team calls its methods, and the first one reads and writes."""

    path: Path
    before_saving: Callable[[], None]  # writes what must be on disk before any run is
    _due: float = 0.0

    def read(self) -> RunState | None:
        """The saved state, or None if the run has not begun."""

        def read_here() -> RunState | None:
            remove_drafts(self.path)
            if not self.path.exists():
                return None
            state = read_run(self.path)
            notice(f"Continuing from {self.path}, after epoch {state.progress.epochs}.")
            return state

        return current_team.get().on_first(read_here)

    def save(self, state: Callable[[], RunState], is_last: bool) -> None:
        """Call it after each epoch. It saves the first and the last, and as many between as are cheap."""
        team, start = current_team.get(), time.monotonic()
        if not (is_last or team.on_first(lambda: start >= self._due)):
            return
        gathered = state()  # from every process, since each may hold some of the members
        team.on_first(self.before_saving)
        team.on_first(lambda: write_file(self.path, gathered))
        self._due = start + (1 + _TRAINING_PER_SAVING) * (time.monotonic() - start)
