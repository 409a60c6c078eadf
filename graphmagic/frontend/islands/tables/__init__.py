"""The graph forms of pandas' objects, structured arrays, dates and memory maps."""
