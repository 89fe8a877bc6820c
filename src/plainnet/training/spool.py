"""Temporary files for a stream's rows.

They have no name, so the system frees them however the process ends.
"""

import pickle
import tempfile
import weakref
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, Generic, TypeVar

import numpy as np
from scipy.sparse import csr_array

from plainnet.support.errors import InputError
from plainnet.training.shards import Shard

Item = TypeVar("Item")

_MOST_PIECES = 256  # of one chunk; with more shards than this, chunks take turns at them


class Spool:
    """A sequence of shards.

    Each chunk's rows are dealt over them at random, since the input may be sorted.
    """

    def __init__(self, chunks: Iterable[Shard], shards: int, seed: int) -> None:
        self._file, self._rng = _temporary_file(self), np.random.default_rng(seed)
        self._lengths = np.zeros(shards, np.int64)
        self._next_shard = 0
        self._forms: dict[str, tuple[np.dtype, tuple[int, ...]]] = {}  # each array's type, and a row's shape
        # For each array and shard: where its pieces start and end in the file, in turn.
        self._pieces: dict[tuple[str, int], array[int]] = defaultdict(lambda: array("q"))
        self._sparse_width = 0
        self._target_units: np.ndarray | None = None
        for chunk in chunks:
            self._deal(chunk)

    def _deal(self, chunk: Shard) -> None:
        length, self._target_units = len(chunk.positions), chunk.examples.target_units
        pieces = min(len(self._lengths), _MOST_PIECES, length)
        shards = (self._next_shard + np.arange(pieces)) % len(self._lengths)
        self._next_shard += pieces
        cuts = np.arange(pieces + 1) * length // pieces
        self._lengths[shards] += np.diff(cuts)
        order = self._rng.permutation(length)
        for name, values in chunk.arrays().items():
            values = values[order]
            if name != "sparse":
                self._write(name, values, cuts, shards)
                continue
            self._sparse_width = values.shape[1]
            self._write("sparse counts", np.diff(values.indptr).astype(np.int32), cuts, shards)
            self._write("sparse columns", values.indices.astype(np.int32), values.indptr[cuts], shards)
            self._write("sparse values", values.data, values.indptr[cuts], shards)

    def _write(self, name: str, values: np.ndarray, cuts: np.ndarray, shards: np.ndarray) -> None:
        """Append the array, and note that the stretch between two cuts belongs to that piece's shard."""
        self._forms[name] = values.dtype, values.shape[1:]
        row_bytes = values.itemsize * int(np.prod(values.shape[1:]))
        with _explaining_disk_errors():
            offsets = (self._file.seek(0, 2) + cuts.astype(np.int64) * row_bytes).tolist()
            self._file.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
            self._file.flush()
        for piece, shard in enumerate(shards.tolist()):
            self._pieces[name, shard].extend(offsets[piece : piece + 2])

    def __len__(self) -> int:
        return int(np.count_nonzero(self._lengths))  # chunks take turns, so the empty shards are the last

    def __getitem__(self, shard: int) -> Shard:
        arrays: dict[str, Any] = {name: self._read(name, shard) for name in self._forms}
        if "sparse values" in arrays:
            starts = np.append(0, arrays.pop("sparse counts").cumsum()).astype(np.int32)
            entries = arrays.pop("sparse values"), arrays.pop("sparse columns"), starts
            arrays["sparse"] = csr_array(entries, (int(self._lengths[shard]), self._sparse_width))
        return Shard.from_arrays(arrays, self._target_units)

    def _read(self, name: str, shard: int) -> np.ndarray:
        starts, ends = np.array(self._pieces[name, shard], np.int64).reshape(-1, 2).T
        raw, filled = np.empty((ends - starts).sum(), np.uint8), 0
        for start, size in zip(starts.tolist(), (ends - starts).tolist(), strict=True):
            self._file.seek(start)
            filled += self._file.readinto(raw[filled : filled + size].data)  # type: ignore[attr-defined]
        dtype, shape = self._forms[name]
        return raw.view(dtype).reshape(int(self._lengths[shard]), *shape) if shape else raw.view(dtype)


class Replay(Generic[Item]):
    """Items that are costly to make and too many to hold.

    It can be iterated many times, one after another.
    """

    def __init__(self, items: Iterable[Item]) -> None:
        self._file, self._count = _temporary_file(self), 0
        for item in items:
            with _explaining_disk_errors():
                pickle.dump(item, self._file)
                self._file.flush()
            self._count += 1

    def __iter__(self) -> Iterator[Item]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))


def _temporary_file(owner: object) -> IO[bytes]:
    """A file that is closed when its owner is no longer used."""
    with _explaining_disk_errors():
        file = tempfile.TemporaryFile()  # noqa: SIM115
    weakref.finalize(owner, _discard, file)
    return file


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing tries to write what is left
        file.close()


@contextmanager
def _explaining_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Streaming keeps the encoded rows in {tempfile.gettempdir()}, and cannot write there: "
            f"{error.strerror or error}. Set TMPDIR to a folder with room."
        ) from error
