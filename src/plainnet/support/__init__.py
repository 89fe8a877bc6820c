"""Plumbing that every layer uses: errors, notices, files, cores and compiled kernels."""
