"""Recipes, the training loop, scoring and the run folder."""
