"""Carrying out a study on this machine."""
