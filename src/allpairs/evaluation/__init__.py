"""Trained models at work: loading, predicting, scoring and verifying."""
