"""Grids of runs, and the executors that train them."""
