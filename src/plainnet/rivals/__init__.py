"""The models that an MLP is weighed against."""
