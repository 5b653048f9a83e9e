"""A small parallel corpus made by a seeded grammar, for the demo and for tests."""
