"""Tables, figures, claims and the HTML page, made from run folders."""
