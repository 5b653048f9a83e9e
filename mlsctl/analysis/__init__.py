"""The one comparison: arms, against a baseline, over seeds, on test sets."""
