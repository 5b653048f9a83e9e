"""What the papers claim, and what the runs say to it."""
