"""How a system's output differs from human translation, beyond what BLEU sees."""
