"""How results and long jobs show themselves, without printing."""
