"""The candidate that is a network: its spec, its members, and the epoch loop that trains them."""
