"""Reads the class and the message of a `raise` or an `assert`, so that it can become a `require` node."""

import ast

from graphmagic.ir.graph import Value
from graphmagic.ir.nodes import Python
from graphmagic.primitives.failures import builtin_exception


def describe_raise(node: Python, numbers: list[Value | None]) -> tuple[str, str, list[Value]]:
    """Return the name of a built-in exception, a message, and the values that fill its `{}`.

    `numbers` has an entry for each input of the node. The last ones are the variables that Python was to be given.
    """
    syntax = node.syntax
    if isinstance(syntax, ast.Assert):
        name, arguments = "AssertionError", [syntax.msg] if syntax.msg else []
    elif isinstance(syntax, ast.Raise) and syntax.exc:
        raised = syntax.exc
        name = ast.unparse(raised.func if isinstance(raised, ast.Call) else raised)
        arguments = raised.args if isinstance(raised, ast.Call) else []
    else:
        return "RuntimeError", node.span.text, []
    known = {name: value for name, value in zip(reversed(node.names), reversed(numbers), strict=False) if value}
    texts, shown = [], []
    for part in (each for argument in arguments for each in getattr(argument, "values", [argument])):
        source = ast.unparse(part.value if isinstance(part, ast.FormattedValue) else part)
        shown += [known[source]] if source in known else []
        texts.append(
            "{}" if source in known else str(part.value) if isinstance(part, ast.Constant) else f"{{{source}}}"
        )
    if builtin_exception(name) is None:
        return "RuntimeError", f"{name}: {''.join(texts)}", shown
    return name, "".join(texts), shown
