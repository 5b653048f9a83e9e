"""mlsctl beside the tools that it replaces. `python -m benchmarks --help` lists what is timed."""
