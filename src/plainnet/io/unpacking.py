"""A file's bytes, out of gzip and into UTF-8: all at once, or a block at a time."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from plainnet.io.encoding import SAMPLE_BLOCK_BYTES, find_encoding
from plainnet.io.limits import check_unpacked_size
from plainnet.support.errors import InputError
from plainnet.support.wording import option

GZIP_START = b"\x1f\x8b"

_BLOCK = 1 << 22


def read_bytes(path: Path) -> bytes:
    with _naming_faults():
        data = path.read_bytes()
        if not data.startswith(GZIP_START):
            return data
        packed, unpacked = io.BytesIO(data), io.BytesIO()
        with gzip.GzipFile(fileobj=packed) as stream:
            while block := stream.read(_BLOCK):
                unpacked.write(block)
                check_unpacked_size(unpacked.tell(), packed.tell())
        return unpacked.getvalue()


def to_utf8(data: bytes, encoding: str | None) -> bytes:
    """Text as UTF-8, with no byte-order mark and a line feed at each line's end."""
    starts = range(0, len(data), SAMPLE_BLOCK_BYTES)
    encoding = encoding or find_encoding(data[at : at + SAMPLE_BLOCK_BYTES] for at in starts)
    with _naming_faults(encoding):
        if not (encoding == "ascii" and data.isascii()):  # which is UTF-8 already
            data = data.decode(encoding).removeprefix("\ufeff").encode()
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def file_encoding(path: Path) -> str:
    """The encoding that `to_utf8` would find for the file."""
    with _naming_faults(), _opened(path) as (file, packed):

        def next_block() -> bytes:
            check_unpacked_size(file.tell(), packed.tell())
            return file.read(SAMPLE_BLOCK_BYTES)

        return find_encoding(iter(next_block, b""))


def utf8_blocks(path: Path, encoding: str, size: int) -> Iterator[bytes]:
    """What `to_utf8` would give for the file, in blocks of `size` characters."""
    with _naming_faults(encoding), _opened(path) as (file, packed), io.TextIOWrapper(file, encoding) as text:
        block = text.read(size).removeprefix("\ufeff") or text.read(size)
        while block:
            check_unpacked_size(file.tell(), packed.tell())
            yield block.encode()
            block = text.read(size)


def first_bytes(path: Path) -> bytes:
    with _naming_faults(), path.open("rb") as file:
        return file.read(16)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The unpacked file, and the file itself."""
    zipped = first_bytes(path).startswith(GZIP_START)
    with path.open("rb") as packed:
        yield cast(IO[bytes], gzip.GzipFile(fileobj=packed)) if zipped else packed, packed


@contextmanager
def _naming_faults(encoding: str = "") -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"The gzip file is damaged or cut short: {error}.") from error
    except OSError as error:
        raise InputError(f"The file cannot be read: {error.strerror or error}.") from error
    except LookupError as error:
        raise InputError(
            f"{option('encoding', encoding)} is not known. Try utf-8, cp1252 or utf-16."
        ) from error
    except UnicodeError as error:
        raise InputError(
            f"The file is not {encoding} text ({error}). Name its {option('encoding')}."
        ) from error
