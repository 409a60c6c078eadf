"""Makes a failing program smaller, by taking out one piece of syntax at a time."""

import ast
import time

from parity import PLAIN, RESET, SEPARATOR
from random_inputs import PRELUDE


def _replacements(node, is_in_list):
    """Yield the lists of nodes that could stand in a node's place."""
    if isinstance(node, ast.stmt):
        yield []
        if not isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield from filter(None, (getattr(node, name, None) for name in ("body", "orelse")))
    elif isinstance(node, ast.keyword):
        yield []
    elif isinstance(node, ast.expr) and not isinstance(getattr(node, "ctx", None), ast.Store):
        if isinstance(node, ast.Call):
            children = [*node.args, getattr(node.func, "value", None)]
        else:
            children = [] if isinstance(node, ast.Attribute | ast.Slice) else list(ast.iter_child_nodes(node))
        yield from ([child] for child in children if isinstance(child, ast.expr))
        if is_in_list and isinstance(node, ast.Tuple | ast.Call):
            yield []


def _smaller_cells(cell, kind):
    head = next(each for each in (PLAIN + PRELUDE, PLAIN + RESET, PLAIN, "") if cell.startswith(each))
    tree = ast.parse(cell.removeprefix(head))
    for parent in ast.walk(tree):
        for name, old in () if isinstance(parent, ast.JoinedStr) else ast.iter_fields(parent):
            is_list = isinstance(old, list)
            for index, node in reversed(list(enumerate(old if is_list else [old]))):
                for new in _replacements(node, is_list) if isinstance(node, kind) else ():
                    setattr(parent, name, old[:index] + new + old[index + 1 :] if is_list else new[0])
                    text = ast.unparse(tree)
                    setattr(parent, name, old)
                    try:
                        compile(text, "<cell>", "exec")
                    except SyntaxError:
                        continue
                    yield f"{head}{text}\n"


def _smaller_programs(program):
    cells = program.split(SEPARATOR)
    for index in range(1, len(cells)):
        yield SEPARATOR.join(cells[:index] + cells[index + 1 :])
    for kind in ast.stmt, ast.expr | ast.keyword:
        for index in reversed(range(len(cells))):
            for smaller in _smaller_cells(cells[index], kind):
                yield SEPARATOR.join([*cells[:index], smaller, *cells[index + 1 :]])


def shrink(program, still_fails, seconds):
    deadline, start = time.monotonic() + seconds, 0
    while True:
        # Going on from the last success spares trying the same hopeless cuts after each one.
        candidates = list(enumerate(_smaller_programs(program)))
        for index, candidate in candidates[start:] + candidates[:start]:
            if time.monotonic() > deadline:
                return program
            if still_fails(candidate):
                program, start = candidate, index
                break
        else:
            return program
