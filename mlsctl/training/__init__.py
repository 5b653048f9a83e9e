"""Engines turn a dataset and settings into checkpoints."""
