"""The magic and the command line."""
