"""Compiled loops over one series at a time."""
