"""Finds the arrays inside pandas' objects, structured arrays, arrays of dates and memory maps."""
