"""The same networks in PyTorch, for GPUs. Importing a module of this package imports torch."""
