"""What can be told from the user's source, before any graph is built."""
