"""The encoding of a text file, as chardet judges it from a sample."""

import re
from collections.abc import Iterator
from itertools import islice

from plainnet.support.errors import notice
from plainnet.support.wording import option

SAMPLE_BLOCK_BYTES = 1 << 18

_START_BYTES = 4096
_MOST_LINES = 1000
# Digits and punctuation. Shift JIS, GBK and Big5 use none of these bytes within a character.
_NO_LETTERS = re.compile(rb"[\x00-\x1f!-&(-?]+")
# chardet takes no prior, and a lone "£" or "î" fits dozens of code pages. These words tip such a tie to
# Windows-1252, and a few words of any other script outweigh them.
_WESTERN_PRIOR = b"the name of the town and the price that it has on this day\n"


def find_encoding(blocks: Iterator[bytes]) -> str:
    """The name of a Python codec, for a file that is given in blocks of `SAMPLE_BLOCK_BYTES`."""
    import chardet

    sample = _sample(blocks)
    found = chardet.detect(
        sample,
        max_bytes=len(sample) + 1,
        prefer_superset=not sample.isascii(),  # later lines may have letters that the sample lacks
        exclude_encodings=["utf-7", "hz"],  # plain cells such as "+AB-" and "~{" would pass for these
    )
    encoding = found["encoding"] or "utf-8"
    if not encoding.lower().startswith(("ascii", "utf")):
        notice(f"The text is read as {encoding}. If its letters look wrong, name its {option('encoding')}.")
    return encoding


def _sample(blocks: Iterator[bytes]) -> bytes:
    """The words of the first lines that are not plain ASCII. chardet knows prose, and numbers mislead it."""
    block = start = next(blocks, b"")
    while block and block.isascii():
        block = next(blocks, b"")
    if not block:  # UTF-16 and ISO 2022 can be written in ASCII's bytes, with zeros or escapes among them
        return start[:_START_BYTES] if b"\0" in start or b"\x1b" in start else b""
    if b"\0" in block[:_START_BYTES]:  # as in UTF-16 and UTF-32, whose lines cannot be cut at a byte
        return block
    lines = (block + next(blocks, b"")).splitlines(keepends=True)
    telling = islice((line for line in lines if not line.isascii()), _MOST_LINES)
    return _WESTERN_PRIOR + b"".join(dict.fromkeys(_NO_LETTERS.sub(b"\n", line) for line in telling))
