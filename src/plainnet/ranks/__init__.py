"""One fit across the ranks of torchrun. The fit itself sees only a `Team`, and a way to start an engine."""
