"""Images from arrays, files, folders and IDX files."""

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp")
