"""Turns the graph of an island into machine code. The only importer of llvmlite is `linker`."""
