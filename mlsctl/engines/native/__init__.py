"""Training in plain PyTorch."""
