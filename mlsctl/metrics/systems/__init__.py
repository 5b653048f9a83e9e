"""Scoring the files of any translation system."""
