"""Real fairseq as an engine, run in an environment of its own, and its checkpoint format."""
