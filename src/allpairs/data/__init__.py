"""Scenes on their way to a model, and to and from files."""
