"""From the syntax of a cell or a function, and the values that it meets, to a typed graph."""
