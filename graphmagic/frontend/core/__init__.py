"""What the two builders share: control flow, the syntax that they treat alike, and the table of calls."""
