"""Features for a column of texts or photos. Each distinct one goes through the model once."""

import hashlib
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, lru_cache
from threading import Lock
from typing import Any

import numpy as np

from plainnet.io.images.tones import Tones
from plainnet.pretrained.batches import progress_bar, run_batches
from plainnet.pretrained.source import Pin, open_pinned
from plainnet.pretrained.store import is_switched_on, store, stored
from plainnet.support.devices import thread_count
from plainnet.support.errors import InputError, require

MOST_TOKENS, PHOTO_SIDE = 256, 224

_ROWS_A_STRETCH = 4096  # sorted by length together, and stored together, so that Ctrl-C loses little
_REMEMBERED_ROWS = 20_000  # a job asks for the same rows again, to score, report and explain them


@dataclass(frozen=True)
class Job:
    n_jobs: int | None = None
    keep: bool = False  # on disk. Rows that are only predicted leave no trace there.


_job: ContextVar[Job] = ContextVar("job", default=Job())  # noqa: B039 (it is frozen)
_recent: OrderedDict[bytes, np.ndarray] = OrderedDict()
_lock = Lock()


@contextmanager
def encoding_job(n_jobs: int | None, keep: bool = False) -> Iterator[None]:
    token = _job.set(Job(n_jobs, keep))
    try:
        yield
    finally:
        _job.reset(token)


@dataclass(frozen=True)
class Extractor:
    """All that decides a text's or a photo's features."""

    pin: Pin
    size: int  # the most tokens of a text that are read, or the side that a photo is given
    white: int = 0  # in 16-bit photos
    tones: Tones | None = None  # of photos; an older model has only `white`

    def __post_init__(self) -> None:
        require(
            0 < self.size <= 1024 and 0 <= self.white < 2**16, "A pretrained encoder's size is impossible."
        )

    @property
    def model(self) -> Any:
        with _lock:
            return _model(self)

    @cached_property
    def _salt(self) -> bytes:
        return repr((self.pin.checksum, self.size, self.tones or self.white)).encode()

    def features(self, cells: Sequence[Any]) -> np.ndarray:
        """(cells, width) float32, from strings or `Photo`s."""
        job, model = _job.get(), self.model
        keep = job.keep and is_switched_on()
        contents = (cell.encode(errors="replace") if isinstance(cell, str) else cell.digest for cell in cells)
        keys = [hashlib.sha256(self._salt + each).digest() for each in contents]
        wanted = dict(zip(keys, cells, strict=True))
        found = stored(list(wanted)) if keep else {}
        recalled = {key: own for key in wanted if key not in found and (own := _recent.get(key)) is not None}
        if keep and recalled:
            store(recalled)
        found |= recalled
        missing = [key for key in wanted if key not in found]
        with progress_bar(len(missing)) as advance:
            for start in range(0, len(missing), _ROWS_A_STRETCH):
                some, new = missing[start : start + _ROWS_A_STRETCH], dict[bytes, np.ndarray]()
                inputs = [wanted[key] for key in some]
                try:
                    for rows, vectors in run_batches(list(model.batches(inputs)), thread_count(job.n_jobs)):
                        new.update(zip((some[row] for row in rows), vectors, strict=True))
                        advance(len(rows))
                finally:
                    if keep:
                        store(new)
                found |= new
        with _lock:
            _recent.update(found)
            for key in found:
                _recent.move_to_end(key)
            while len(_recent) > max(_REMEMBERED_ROWS, len(found)):  # each plan of a model asks in turn
                _recent.popitem(last=False)
        return np.array([found[key] for key in keys], np.float32).reshape(len(keys), model.width)


@lru_cache(maxsize=4)
def _model(extractor: Extractor) -> Any:
    source = open_pinned(extractor.pin)
    from plainnet.pretrained.photos import PhotoModel
    from plainnet.pretrained.texts import TextModel

    try:
        if source.architecture.modality == "text":
            return TextModel(source, extractor.size)
        return PhotoModel(source, extractor.size, extractor.tones or Tones(deep_white=extractor.white))
    except InputError:
        raise
    except Exception as error:  # safetensors, tokenizers and ONNX Runtime each have their own types
        raise InputError(f"The pretrained encoder in {source.folder} cannot be opened: {error}") from error
