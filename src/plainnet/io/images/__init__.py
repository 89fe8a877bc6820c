"""Images from arrays, files, folders and IDX files."""

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp")

_SIGNATURES = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")


def is_image_file(contents: bytes) -> bool:
    """Whether these bytes start as an image file does."""
    return contents.startswith(_SIGNATURES)
