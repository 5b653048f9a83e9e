"""The fault campaign: kill commands at random moments, run them again, and compare the results."""
