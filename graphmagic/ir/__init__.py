"""The typed graph: its types, nodes, source spans and fallback reasons."""
