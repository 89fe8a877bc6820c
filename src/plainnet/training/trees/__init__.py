"""The candidate that is boosted trees."""
