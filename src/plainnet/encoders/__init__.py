"""Typed columns to the arrays that a network reads: one file an encoder. Fitted encoders are plain data."""
