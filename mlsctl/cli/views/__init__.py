"""How the larger results are laid out for a reader."""
