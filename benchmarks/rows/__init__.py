"""One module for each kind of row in the table."""
