"""A trained model as plain data, with its forward pass in NumPy and its file."""
