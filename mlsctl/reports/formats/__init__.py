"""Tables and claims as Markdown, LaTeX and CSV."""
