"""A run's state on disk, from which the same command carries on as if it had never stopped."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from plainnet.engines.interface import MemberState
from plainnet.model.container import StoredDocument, write_document
from plainnet.support.errors import InputError, notice
from plainnet.support.files import remove_drafts
from plainnet.training.loop import Progress
from plainnet.training.settings import Settings

FORMAT = "plainnet checkpoint"
FORMAT_VERSION = 1  # raised under the model file's rule

_TRAINING_PER_SAVING = 9  # so that saving takes at most a tenth of the time


@dataclass(frozen=True)
class Identity:
    """All that decides a run's result."""

    settings: Settings
    seed: int
    rows: int
    fingerprint: str  # of the encoded rows and the folds

    def difference(self, other: "Identity") -> str | None:
        """Why this is not the run that `other` is. Each reason may cause those after it."""
        if self.rows != other.rows:
            return f"other data ({self.rows:,} training rows, not {other.rows:,})"
        ours, theirs = _flat(self.settings), _flat(other.settings)
        if changed := [
            f"{name} {ours[name]}, not {theirs[name]}" for name in ours if ours[name] != theirs[name]
        ]:
            return f"other settings ({'; '.join(changed[:4])})"
        if self.seed != other.seed:
            return "another seed"
        if self.fingerprint != other.fingerprint:
            return "other data (as many rows, but other values, columns, class weights or split)"
        return None


@dataclass(frozen=True)
class Checkpoint:
    identity: Identity
    progress: Progress
    members: list[MemberState]


@dataclass(frozen=True)
class CheckpointFile:
    """One run's place in the user's folder. A command may make several runs: contenders, and a refit."""

    folder: Path
    name: str = "fit"

    @property
    def path(self) -> Path:
        return self.folder / f"{self.name}.checkpoint"

    def for_contender(self, number: int) -> "CheckpointFile":
        return replace(self, name=f"{self.name}-{number}")

    def read(self, identity: Identity) -> Checkpoint | None:
        """The saved state of this very run, or None if it has not begun."""
        remove_drafts(self.path)
        if not self.path.exists():
            return None
        saved = read_checkpoint(self.path)
        if reason := saved.identity.difference(identity):
            raise InputError(
                f"The checkpoint {self.path} was made with {reason}. Repeat its command exactly, or give "
                "--checkpoint an empty folder to start afresh."
            )
        notice(f"Continuing from {self.path}, after epoch {saved.progress.epochs}.")
        return saved

    def saver(
        self, identity: Identity, states: Callable[[], list[MemberState]]
    ) -> Callable[[Progress], None]:
        """To call after each epoch. It saves the first and the last, and as many between as are cheap."""
        due = 0.0

        def save(progress: Progress) -> None:
            nonlocal due
            last = progress.epochs == identity.settings.epochs or all(m.stopped for m in progress.members)
            if (start := time.monotonic()) >= due or last:
                write_document(self.path, FORMAT, FORMAT_VERSION, Checkpoint(identity, progress, states()))
                due = start + (1 + _TRAINING_PER_SAVING) * (time.monotonic() - start)

        return save


def read_checkpoint(path: Path) -> Checkpoint:
    stored = StoredDocument(path, FORMAT, FORMAT_VERSION)
    return stored.convert(stored.fields, Checkpoint)


def _flat(settings: Settings) -> dict[str, Any]:
    values = asdict(settings)
    encodings = values.pop("encodings")
    return values | {f"{name} encoding": value for name, value in encodings.items()}
