"""Builds and runs the islands of a frame, and carries on in Python where they leave."""
