"""Printing from a graph, in order with its other effects."""


def print_(*values: object) -> None:
    """Print each value on a line of its own."""
    print(*(value if isinstance(value, str) else repr(value) for value in values), sep="\n")


vars(print_)["is_output"] = True
