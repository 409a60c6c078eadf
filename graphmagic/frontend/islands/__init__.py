"""Builds the graph of an island, in which Python can take over at any statement."""
