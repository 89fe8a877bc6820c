"""A file's bytes, out of gzip and into UTF-8."""

import gzip
import io
import zlib
from pathlib import Path

from plainnet.data.limits import check_unpacked_size
from plainnet.support.errors import InputError

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def read_bytes(path: Path) -> bytes:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"The file cannot be read: {error.strerror or error}.") from error
    return _gunzip(data) if data.startswith(b"\x1f\x8b") else data


def to_utf8(data: bytes, encoding: str | None) -> bytes:
    """Text as UTF-8, with no byte-order mark and a line feed at each line's end."""
    is_ascii = data.isascii()
    if encoding is None:
        import chardet

        telling = 4096 if is_ascii else len(data)  # the one accent may be on the last line
        encoding = (
            chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=telling)["encoding"] or "utf-8"
        )
    try:
        if not (is_ascii and encoding == "ascii"):  # which is UTF-8 already
            data = data.decode(encoding).removeprefix("\ufeff").encode()
    except LookupError as error:
        raise InputError(f"--encoding {encoding} is not known. Try utf-8, cp1252 or utf-16.") from error
    except UnicodeError as error:
        raise InputError(f"The file is not {encoding} text ({error}). Name its --encoding.") from error
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _gunzip(data: bytes) -> bytes:
    packed, unpacked = io.BytesIO(data), io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=packed) as stream:
            while block := stream.read(1 << 22):
                unpacked.write(block)
                check_unpacked_size(unpacked.tell(), packed.tell())
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"The gzip file is damaged or cut short: {error}.") from error
    return unpacked.getvalue()
