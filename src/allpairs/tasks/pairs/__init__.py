"""The All-Pairs tasks: their symbols, strokes and placing."""
