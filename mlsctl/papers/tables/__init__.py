"""The paper's tables, built from whatever runs exist."""
