"""The versioned file that stores plain data: safetensors for the arrays, JSON in its header for the rest.

A document is a dataclass. Its type hints drive writing and reading, and its `__post_init__` checks what was
read, so opening a file runs no code from it.
"""

import hashlib
import json
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from plainnet.support.errors import InputError, require
from plainnet.support.files import atomic_output

Document = TypeVar("Document")


def write_document(path: Path, kind: str, version: int, document: object) -> None:
    arrays: dict[str, np.ndarray] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"A {type(value).__name__} cannot be saved.")
        name = str(len(arrays))
        arrays[name] = np.asarray(value, order="C")  # safetensors scrambles any other order
        return name

    text = json.dumps(msgspec.to_builtins(document, enc_hook=set_aside))
    header = {"format": kind, "version": str(version), "document": text, "sha256": _digest(text, arrays)}
    with atomic_output(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(arrays, header))


class StoredDocument:
    """A file whose kind, version and checksum have been checked."""

    def __init__(self, path: Path, kind: str, newest_version: int) -> None:
        self._damaged = f"{path} is not a whole {kind} file"
        require(path.is_file(), f"There is no file at {path}.")
        try:
            with safetensors.safe_open(path, framework="numpy") as file:
                header = file.metadata() or {}
                require(header.get("format") == kind, "it was written by something else")
                self.version = int(header["version"])
                if self.version <= newest_version:
                    self._arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                    intact = _digest(header["document"], self._arrays) == header["sha256"]
                    require(intact, "its checksum is wrong, so it was altered or damaged")
                    self.fields = json.loads(header["document"])
        except (
            safetensors.SafetensorError,
            OSError,
            KeyError,
            TypeError,
            ValueError,
            RecursionError,
        ) as error:
            raise InputError(f"{self._damaged}: {error}.") from error
        require(
            self.version <= newest_version,
            f"{path} has format version {self.version}, and this plainnet reads up to {newest_version}. "
            "Upgrade plainnet to open it.",
        )

    def convert(self, fields: Any, document_type: type[Document]) -> Document:
        """Build and check a dataclass from `self.fields`, or from a part of them."""
        try:
            return msgspec.convert(fields, document_type, dec_hook=lambda _, name: self._arrays[name])
        except (msgspec.ValidationError, LookupError) as error:
            raise InputError(f"{self._damaged}: {error}") from error


def _digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
