"""How Python calls an island's machine code."""
