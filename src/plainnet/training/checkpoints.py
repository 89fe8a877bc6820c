"""A run's state on disk, from which the same command carries on as if it had never stopped."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from plainnet.encoders.base import REVISION
from plainnet.engines.interface import MemberState
from plainnet.model.container import StoredDocument, write_document
from plainnet.support.errors import InputError, notice, require
from plainnet.support.files import make_folder, remove_drafts
from plainnet.support.launch import joined_ranks, on_first_rank
from plainnet.support.wording import either, option
from plainnet.training.loop import Progress
from plainnet.training.recipes import override
from plainnet.training.settings import Choices, Problem, Settings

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
    choices: str = ""  # the user's part in `settings`; empty in the oldest files

    def difference(self, other: "Identity") -> str | None:
        """Why this is not the run that `other` is. Each reason may cause those after it."""
        if self.rows != other.rows:
            return f"other data ({self.rows:,} training rows, not {other.rows:,})"
        ours, theirs = self.settings.as_record(), other.settings.as_record()
        if changed := [
            f"{name} {ours[name]}, not {theirs[name]}" for name in ours if ours[name] != theirs[name]
        ]:
            return f"other settings ({'; '.join(changed[:4])})"
        if self.seed != other.seed:
            return "another seed"
        if self.fingerprint != other.fingerprint:
            return "other data (as many rows, but other values, columns, class weights, loss or split)"
        return None


@dataclass(frozen=True)
class Checkpoint:
    identity: Identity
    progress: Progress
    members: list[MemberState]


@dataclass(frozen=True)
class CheckpointFile:
    """One run's place in the user's folder. A job may make several runs: candidates, and a refit."""

    folder: Path
    name: str = "fit"

    @property
    def path(self) -> Path:
        return self.folder / f"{self.name}.checkpoint"

    def __fspath__(self) -> str:
        return str(self.folder)

    def for_candidate(self, number: int | str) -> "CheckpointFile":
        return replace(self, name=f"{self.name}-{number}")

    def identities(self) -> list[Identity]:
        """Those of the candidates that have begun."""
        paths = takewhile(Path.exists, (self.for_candidate(number).path for number in count(1)))
        return [read_checkpoint(path).identity for path in paths]

    def read(self, identity: Identity) -> Checkpoint | None:
        """The saved state of this very run, or None if it has not begun."""
        remove_drafts(self.path)
        if not self.path.exists():
            return None
        saved = read_checkpoint(self.path)
        if reason := saved.identity.difference(identity):
            raise InputError(
                f"The checkpoint {self.path} was made with {reason}. Repeat its "
                f"{either('call', 'command')} exactly, or give {option('checkpoint')} "
                "an empty folder to start afresh."
            )
        notice(f"Continuing from {self.path}, after epoch {saved.progress.epochs}.")
        return saved

    def saver(
        self, identity: Identity, states: Callable[[], list[MemberState]]
    ) -> Callable[[Progress], None]:
        """To call after each epoch. It saves the first and the last, and as many between as are cheap.

        Every rank calls it, since each may hold some of the members, and the first one writes.
        """
        due = 0.0

        def save(progress: Progress) -> None:
            nonlocal due
            last = progress.epochs == identity.settings.epochs or all(m.stopped for m in progress.members)
            start = time.monotonic()
            if last or on_first_rank(lambda: start >= due):
                saved = Checkpoint(identity, progress, states())
                on_first_rank(lambda: write_document(self.path, FORMAT, FORMAT_VERSION, saved))
                due = start + (1 + _TRAINING_PER_SAVING) * (time.monotonic() - start)

        return save


def open_checkpoint(folder: Any) -> CheckpointFile | None:
    """The `checkpoint` parameter's first run. The first rank makes the folder if need be."""
    if folder is None:
        return None
    require(
        isinstance(folder, str | os.PathLike), f"checkpoint must be the path of a folder, not {folder!r}."
    )
    file = folder if isinstance(folder, CheckpointFile) else CheckpointFile(Path(folder).expanduser())
    if not ((ranks := joined_ranks.get()) and ranks.rank):
        make_folder(file.folder)
    return file


def begun_revision(folder: Any) -> int:
    """The `Encodings.revision` of the run that has begun in this folder, or else the latest."""
    if (file := open_checkpoint(folder)) is None:
        return REVISION
    held = on_first_rank(file.identities)
    return held[0].settings.encodings.revision if held else REVISION


def read_checkpoint(path: Path) -> Checkpoint:
    stored = StoredDocument(path, FORMAT, FORMAT_VERSION)
    return stored.convert(stored.fields, Checkpoint)


def choices_text(choices: Choices) -> str:
    return repr((choices.recipe, choices.effort, sorted(choices.given.items())))


def held_candidates(
    held: Sequence[Identity], options: Sequence[list[Settings]], choices: Choices, problem: Problem
) -> list[Settings]:
    """The candidates to train: a run that was begun keeps its settings, though the recipe may have changed.

    `options` are the lists that the recipe may train, the usual one first. If the user now asks for
    something else, the recipe's are returned, and reading the file names the clash.
    """
    chosen = options[0]
    if not (settings := [identity.settings for identity in held]):
        return chosen
    if settings[0].encodings.revision == 1:  # its candidates had no names
        chosen = [
            replace(each, name=Settings.name, encodings=replace(each.encodings, revision=1))
            for each in chosen
        ]
    for each in (chosen, *options[1:]):
        if settings == each[: len(settings)]:
            return each
    if held[0].choices:
        same = held[0].choices == choices_text(choices)
    else:
        same = (
            settings[0].recipe == choices.recipe
            and override(settings[0], problem, choices.given) == settings[0]
        )
    if same:
        notice("The checkpoint's settings are not today's defaults. It finishes with its own.")
    return settings if same else chosen
