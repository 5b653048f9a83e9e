"""A run's settings, identity and folder, and the stages that fill it."""
