"""Pure functions of text and numbers."""
