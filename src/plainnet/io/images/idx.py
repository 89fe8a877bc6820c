"""IDX, the format of MNIST: two zero bytes, a type, a rank, big-endian sizes, then the values."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from plainnet.io.images.arrays import check_size
from plainnet.support.errors import InputError, require

_NAME = re.compile(r"([-._]idx\d?([-._]ubyte)?|[-._]ubyte)(\.gz)?$", re.IGNORECASE)
_UNSIGNED_BYTES = b"\x00\x00\x08"
_BLOCK = 1 << 24


def has_idx_name(path: Path) -> bool:
    return _NAME.search(path.name) is not None


def read_idx_images(path: Path) -> np.ndarray:
    images = _read_idx(path)
    require(
        images.ndim in (3, 4),
        f"{path} holds an array shaped {images.shape}, not images. If it holds labels, give the images file.",
    )
    return images


def read_labels_beside(images_path: Path, count: int) -> np.ndarray | None:
    """train-images-idx3-ubyte has its labels in train-labels-idx1-ubyte. Either may be gzipped."""
    name = re.sub(r"\.gz$", "", images_path.name.lower())
    if "image" not in name:
        return None
    name = re.sub(r"idx\d", "idx1", "label".join(name.rsplit("image", 1)))
    matches = sorted(
        path for path in images_path.parent.iterdir() if path.name.lower() in (name, f"{name}.gz")
    )
    if not matches:
        return None
    labels = _read_idx(matches[0])
    require(
        labels.shape == (count,),
        f"{matches[0]} holds labels shaped {labels.shape}, but {images_path} holds {count:,} images.",
    )
    return labels.astype(np.int64)


def _read_idx(path: Path) -> np.ndarray:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            magic = file.read(4)
            require(
                len(magic) == 4 and magic.startswith(_UNSIGNED_BYTES) and 1 <= magic[3] <= 4,
                f"{path} is not an IDX file of unsigned bytes.",
            )
            shape = struct.unpack(f">{magic[3]}I", file.read(4 * magic[3]))
            try:
                check_size(shape[0], shape[1:])
            except InputError as error:
                raise InputError(f"{path}: {error}") from error
            # In blocks, so that memory follows what the file holds and not what its header claims.
            size, values = math.prod(shape), bytearray()
            while len(values) <= size and (block := file.read(min(_BLOCK, size + 1 - len(values)))):
                values += block
    except (OSError, EOFError, zlib.error, struct.error) as error:
        raise InputError(f"{path} cannot be read as an IDX file ({error}).") from error
    require(
        len(values) == size,
        f"{path} is damaged: it is too {'long' if len(values) > size else 'short'} for its shape, {shape}.",
    )
    return np.frombuffer(values, np.uint8).reshape(shape)
