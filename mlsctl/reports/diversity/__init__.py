"""The diagnoses of runs, as the figures, claims and page of Decoding and Diversity need them."""
