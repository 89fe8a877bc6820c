"""A typed table to the arrays that a network reads. The fitted plan is plain data."""
