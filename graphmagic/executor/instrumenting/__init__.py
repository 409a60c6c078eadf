"""Rewrites and compiles the user's syntax, so that it asks the executor before each statement."""
