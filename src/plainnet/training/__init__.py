"""Recipes, initialisation, schedules, the epoch loop, members, and least squares."""
