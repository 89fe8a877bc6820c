"""A fitted model as one ONNX graph of standard operators, with its preprocessing inside."""
