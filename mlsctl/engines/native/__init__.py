"""The PyTorch training loop."""
