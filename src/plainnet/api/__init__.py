"""Whole jobs: fit and score, evaluate, predict and compare."""
