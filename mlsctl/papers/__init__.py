"""The two papers: their variants, numbered tables, figures and claims."""
