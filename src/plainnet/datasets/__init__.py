"""Typed rows with their targets, in memory or in shards, and every way to split them."""
