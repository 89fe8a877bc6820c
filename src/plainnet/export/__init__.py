"""A model as an ONNX graph or a PyTorch module."""
