"""Linear models in float64: least squares, its gradient descents, and the logistic optimum."""
