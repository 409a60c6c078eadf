"""Lowered values, and the pieces of code that every part of the lowering writes with them."""
