"""The versioned file that stores plain data: safetensors for the arrays, JSON in its header for the rest.

A document is a dataclass. Its type hints drive writing and reading, and its `__post_init__` checks what was
read, so opening a file runs no code from it.
A field that holds a `Variant` is tagged with its kind. A record that holds what no file may has a `concealed`
form, which is written in its place.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from plainnet.support.errors import InputError, InvariantError, require
from plainnet.support.files import atomic_output
from plainnet.support.variants import Variant

Document = TypeVar("Document")

# safetensors takes a header of 100 MB, in which escapes may double a text. A longer document is an array.
_LONGEST_IN_HEADER = 40_000_000


def write_document(path: Path, kind: str, version: int, document: object, private: bool = False) -> None:
    arrays: dict[str, np.ndarray] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = np.asarray(
                value, order="C"
            )  # safetensors scrambles other orders
            return name
        if is_dataclass(value):
            value = getattr(value, "concealed", value)
            tag: dict[str, Any] = {"kind": value.kind} if isinstance(value, Variant) else {}
            own = [(each, getattr(value, each.name)) for each in fields(value)]
            if getattr(value, "omits_defaults", False):
                own = [(each, item) for each, item in own if item != each.default]
            return tag | {each.name: plain(item) for each, item in own}
        if isinstance(value, Mapping):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        return value.item() if isinstance(value, np.generic) else value

    text = json.dumps(plain(document))
    header = {"format": kind, "version": str(version), "sha256": _digest(text, arrays)}
    if len(text) <= _LONGEST_IN_HEADER:
        header["document"] = text
    else:
        arrays["document"] = np.frombuffer(text.encode(), np.uint8)
    with atomic_output(path, private) as temporary:
        temporary.write_bytes(safetensors.numpy.save(arrays, header))


class StoredDocument:
    """A file whose kind, version and checksum have been checked."""

    def __init__(self, path: Path, kind: str, newest_version: int) -> None:
        self._damaged = f"{path} is not a whole {kind} file"
        self._readers: dict[str, Any] = {}  # for each array, the part of `fields` that has named it
        path = path.expanduser()
        require(path.is_file(), f"There is no file at {path}.")
        try:
            with safetensors.safe_open(path, framework="numpy") as file:
                header = file.metadata() or {}
                require(header.get("format") == kind, "it was written by something else")
                self.version = int(header["version"])
                if self.version <= newest_version:
                    self._arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                    text = header.get("document") or self._arrays.pop("document").tobytes().decode()
                    intact = _digest(text, self._arrays) == header["sha256"]
                    require(intact, "its checksum is wrong, so it was altered or damaged")
                    self.fields = json.loads(text)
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

    def convert(self, stored: Any, wanted: type[Document]) -> Document:
        """Build and check a dataclass, a variant or an array from `self.fields`, or from a part of them."""
        named: set[str] = set()

        def custom(family: Any, value: Any) -> Any:
            if family is np.ndarray:
                # An array that stood for many would let a small file take any amount of time and memory.
                is_own = value not in named and self._readers.setdefault(value, stored) is stored
                require(is_own, "two of its parts share an array")
                named.add(value)
                return self._arrays[value]
            kinds = family.variants()
            require(value["kind"] in kinds, f"it has a part, {value['kind']!r}, that needs a later plainnet")
            return msgspec.convert(value, kinds[value["kind"]], dec_hook=custom)

        with self.checking():
            return msgspec.convert(stored, wanted, dec_hook=custom)

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Report a fault in putting the document together as damage to the file."""
        try:
            yield
        except (InvariantError, ValueError, LookupError, TypeError) as error:
            message = str(error)
            raise InputError(
                message if self._damaged in message else f"{self._damaged}: {message}"
            ) from error


def _digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
