"""The stages of preparation, from a recipe's files to binarised sentences."""
