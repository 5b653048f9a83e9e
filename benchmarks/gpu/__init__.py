"""Whether a GPU gives the CPU's results, and how fast it trains."""
