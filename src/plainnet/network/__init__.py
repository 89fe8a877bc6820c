"""What a network is: its shape, its input, its weights, and the file that stores arrays."""
