"""Carrying out a study on a Slurm cluster."""
