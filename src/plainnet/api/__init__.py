"""Whole jobs: fit and score, evaluate, cross-validate and predict."""
