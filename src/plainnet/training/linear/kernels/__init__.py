"""The two compiled loops of the linear solvers."""
