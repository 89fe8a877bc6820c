"""Cells to typed columns: one file a type."""
