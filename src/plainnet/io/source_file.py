"""What the reader of a format is given, and what it gives back."""

from dataclasses import dataclass

from plainnet.io.frames import Frame
from plainnet.io.grid import Grid
from plainnet.io.options import ReadOptions


@dataclass(frozen=True)
class SourceFile:
    data: bytes  # out of gzip
    size: int  # on disk, which the limits are measured against
    suffix: str
    options: ReadOptions


# A frame if the format names its columns, and a grid if the header has still to be found.
Contents = Frame | Grid
