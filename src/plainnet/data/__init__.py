"""Files and frames to a typed table."""
