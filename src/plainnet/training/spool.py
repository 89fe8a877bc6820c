"""Encoded rows in one temporary file, dealt into shards so that each is a fair sample of a sorted input."""

import tempfile
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from scipy.sparse import csr_array

from plainnet.encoders.rows import Examples, Rows
from plainnet.support.errors import InputError

_MOST_PIECES = 256  # of one chunk; with more shards than this, chunks take turns at them


class Spool:
    """A sequence of shards. The file has no name, so the system frees it however the process ends."""

    def __init__(self, shards: int, seed: int) -> None:
        with _explaining_disk_errors():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._rng, self._turn, self._sparse_width = np.random.default_rng(seed), 0, 0
        self.lengths = np.zeros(shards, np.int64)
        self._forms: dict[str, tuple[np.dtype, tuple[int, ...]]] = {}  # each part's type, and a row's shape
        # For each part and shard: where its pieces start and end in the file, in turn.
        self._pieces: dict[tuple[str, int], array[int]] = defaultdict(lambda: array("q"))

    def add(self, examples: Examples) -> None:
        rows, weights = examples.rows, examples.weights
        count = min(len(self.lengths), _MOST_PIECES, rows.length)
        shards = (self._turn + np.arange(count)) % len(self.lengths)
        self._turn += count
        order = self._rng.permutation(rows.length)
        rows, cuts = rows.take(order), np.arange(count + 1) * rows.length // count
        self.lengths[shards] += np.diff(cuts)
        parts = {
            "numbers": (rows.numbers, cuts),
            "codes": (rows.codes, cuts),
            "exposure": (rows.exposure, cuts),
            "targets": (examples.targets[order], cuts),
            "weights": (None if weights is None else weights[order], cuts),
        }
        if (sparse := rows.sparse) is not None:
            self._sparse_width = sparse.shape[1]
            parts["nonzeros"] = np.diff(sparse.indptr).astype(np.int32), cuts
            parts["columns"] = sparse.indices.astype(np.int32, copy=False), sparse.indptr[cuts]
            parts["values"] = sparse.data, sparse.indptr[cuts]
        for name, (values, edges) in parts.items():
            if values is None:
                continue
            self._forms[name] = values.dtype, values.shape[1:]
            row_bytes = values.itemsize * int(np.prod(values.shape[1:]))
            with _explaining_disk_errors():
                places = (self._file.seek(0, 2) + edges.astype(np.int64) * row_bytes).tolist()
                self._file.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
                self._file.flush()
            for piece, shard in enumerate(shards.tolist()):
                self._pieces[name, shard].extend(places[piece : piece + 2])

    def __len__(self) -> int:
        return int(np.count_nonzero(self.lengths))  # chunks take turns, so the empty shards are the last

    def __getitem__(self, shard: int) -> Examples:
        parts = {name: self._read_part(name, shard) for name in self._forms}
        length, sparse = int(self.lengths[shard]), None
        if "values" in parts:
            starts = np.append(0, parts["nonzeros"].cumsum()).astype(np.int32)
            sparse = csr_array((parts["values"], parts["columns"], starts), (length, self._sparse_width))
        rows = Rows(length, parts.get("numbers"), parts.get("codes"), None, sparse, parts.get("exposure"))
        return Examples(rows, parts["targets"], parts.get("weights"))

    def _read_part(self, name: str, shard: int) -> np.ndarray:
        starts, ends = np.array(self._pieces[name, shard], np.int64).reshape(-1, 2).T
        raw, filled = np.empty((ends - starts).sum(), np.uint8), 0
        for start, size in zip(starts.tolist(), (ends - starts).tolist(), strict=True):
            self._file.seek(start)
            filled += self._file.readinto(raw[filled : filled + size].data)
        dtype, shape = self._forms[name]
        return raw.view(dtype).reshape(int(self.lengths[shard]), *shape) if shape else raw.view(dtype)

    def close(self) -> None:
        with _explaining_disk_errors():
            self._file.close()


@contextmanager
def _explaining_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Streaming keeps the encoded rows in {tempfile.gettempdir()}, and cannot write there: "
            f"{error.strerror or error}. Set TMPDIR to a folder with room."
        ) from error
