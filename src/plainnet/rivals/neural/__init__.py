"""What the neural rivals share: tensors on a device, the training loop, and a few layers."""
