"""Images from arrays, files, folders and IDX files."""

import re

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff")

# Where a format's own mark is only letters, the pattern goes on to a byte that no text has.
_SIGNATURE = re.compile(
    rb"""
      \x89PNG\r\n\x1a\n
    | \xff\xd8\xff                  # JPEG
    | BM .{12} [\x0c-\x7c]\0\0\0    # BMP, up to the length of its second header
    | GIF8[79]a [^\0]*\0
    | RIFF .{3}[\0-\x1f] WEBP
    | II[*+]\0 | MM\0[*+]           # TIFF and BigTIFF, in either order of bytes
    """,
    re.VERBOSE | re.DOTALL,
)


def is_image_file(contents: bytes | bytearray | memoryview) -> bool:
    """Whether these bytes start as an image file does."""
    return _SIGNATURE.match(contents) is not None
