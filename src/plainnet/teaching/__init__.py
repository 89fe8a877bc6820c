"""One training step in full, and the reference experiments."""
