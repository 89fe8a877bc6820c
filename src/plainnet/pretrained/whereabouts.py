"""Where this user's local encoders are. A model file names no folder, so the cache has a note of each."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from plainnet.support.files import atomic_output, cache_root, make_private_folder


def remember(folder: Path, checksum: str) -> None:
    """Each folder has a note of its own, so that a passing copy of an encoder never hides the first."""
    path = os.fsencode(folder)
    make_private_folder(_notes())
    with atomic_output(
        _notes() / f"{checksum}-{hashlib.sha256(path).hexdigest()[:16]}", private=True
    ) as draft:
        draft.write_bytes(path)


def remembered(name: str, checksum: str) -> list[Path]:
    """The folders of this name that held an encoder with this checksum, the latest first."""
    with suppress(OSError):
        notes = sorted(_notes().glob(f"{checksum}-*"), key=lambda note: note.stat().st_mtime, reverse=True)
        folders = [Path(os.fsdecode(note.read_bytes())) for note in notes]
        return [folder for folder in folders if folder.name == name]
    return []


def _notes() -> Path:
    return cache_root().expanduser() / "encoders"
