"""Bytes to a grid of cells or to pixels, and back: one file a format."""
