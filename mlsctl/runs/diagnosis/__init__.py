"""The decoding sweep of a finished run, and its comparison at matched BLEU."""
