"""Predicting with a fitted model, without scikit-learn and, for small jobs, without Numba."""
