"""Finds the cells that have nothing to gain, such as most plots. Where no report was asked for, they run untouched."""

import ast
import enum
import functools
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from graphmagic.executor.execution import Execution
from graphmagic.executor.islands.statement_analysis import record_late
from graphmagic.executor.options import Options
from graphmagic.executor.sites.frames import InstrumentedFrame
from graphmagic.executor.sites.table import SitedProgram
from graphmagic.executor.trace import Trace, latest
from graphmagic.executor.tuning.kinds import LONG_AXIS, is_power_of_a_number, reads_of, size_of
from graphmagic.frontend.source.definitions import is_jitted, is_users, module_of
from graphmagic.frontend.source.origins import is_user_module
from graphmagic.frontend.source.syntax import COMPREHENSIONS, SIMPLE_STATEMENTS, assigned_names, children
from graphmagic.ir import reasons
from graphmagic.ir.reasons import Fallback
from graphmagic.ir.spans import Source

LARGE_NUMBER, FINE_STEP = 100, 1e-3  # Three such axes make a large array.
_OPERATORS = frozenset({ast.BinOp, ast.Compare, ast.AugAssign})
_MAY_REPEAT = frozenset({ast.Lambda, *COMPREHENSIONS})


class _Size(enum.IntEnum):
    SMALL = 0
    SEED = 1  # A call may make something large of it: a count, a step, or the name of a file.
    LARGE = 2


class _MayGain(Exception):
    pass


def may_gain(tree: ast.Module, namespace: dict[str, object]) -> bool:
    """Say whether a cell could reach a loop, the user's own functions, or arithmetic on anything large."""
    screen = _Screen(namespace)
    try:
        for statement in tree.body:
            screen.statement(statement)
    except (_MayGain, RecursionError):
        return True
    return False


class _Screen:
    def __init__(self, namespace: dict[str, object]) -> None:
        self.namespace = namespace
        self.sizes: dict[str, _Size] = {}

    def statement(self, node: ast.stmt) -> None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules = [node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]
            if any(map(_is_users_module, modules)):
                raise _MayGain
        elif not isinstance(node, SIMPLE_STATEMENTS):
            raise _MayGain
        elif type(node) is ast.Assign and all(type(each) is ast.Name for each in node.targets):
            self.sizes.update(dict.fromkeys((each.id for each in node.targets), self.size(node.value)))  # type: ignore[attr-defined]
        elif size := self.size(node):
            self.sizes.update(dict.fromkeys(assigned_names([node]), size))

    def size(self, node: Any) -> _Size:
        cls = type(node)
        if cls is ast.Name:
            size = self.sizes.get(node.id)
            return _size_of(self.namespace.get(node.id)) if size is None else size
        if cls is ast.Constant:
            return _size_of(node.value)
        if cls in _MAY_REPEAT or (cls is ast.Attribute and node.attr.startswith("run_")):  # That is a magic.
            raise _MayGain
        size = max(map(self.size, children(node)), default=_Size.SMALL)
        if cls in _OPERATORS and size is _Size.LARGE:
            raise _MayGain
        return _Size.LARGE if cls is ast.Call and size else max(size, _Size(is_power_of_a_number(node)))


def _size_of(value: Any, depth: int = 2) -> _Size:
    cls = type(value)
    if value is None or cls is BuiltinFunctionType or cls is np.ufunc or cls is bool:
        return _Size.SMALL
    if cls is int or cls is float or cls is np.float64 or cls is np.int64:
        return _Size(not (FINE_STEP < value < LARGE_NUMBER or value <= 0))
    if cls is str:
        return _Size.SEED
    if cls is np.ndarray or cls is range:
        return _Size.LARGE if size_of(value) >= LARGE_NUMBER else _Size.SMALL
    if cls is list or cls is tuple or cls is dict:
        if not depth or len(value) >= LONG_AXIS:
            raise _MayGain
        items = list(value.values()) if cls is dict else value
        return (
            _Size.LARGE if len(value) >= LARGE_NUMBER else max([_Size.SMALL, *(_size_of(x, depth - 1) for x in items)])
        )
    if is_users(value) or _is_ours(value):
        raise _MayGain
    return _Size.SMALL if cls is ModuleType or cls is FunctionType or issubclass(cls, type) else _Size.LARGE


def _is_ours(value: object) -> bool:
    return is_jitted(value) or str(module_of(value)).startswith("graphmagic")


def _is_users_module(name: object) -> bool:
    return is_user_module(name) or str(name).startswith("graphmagic")


class PlainRun:
    """Stands for the `CellRun` of such a cell. Its report is only filled in if it is asked for."""

    def __init__(self, text: str, tree: ast.Module, namespace: dict[str, object], options: Options) -> None:
        self.tree, self.execution = tree, Execution(Source("<cell>", text.split("\n")), options.level)
        self.trace = self.execution.trace
        self.trace.postponed.append(functools.partial(_list_statements, self.execution, tree.body, namespace, options))

    def nested(self, text: str, tree: ast.Module) -> None:
        """Only a function that it calls can get to a `%time`."""

    def finish(self) -> Trace:
        latest.trace = self.execution.finish()
        return self.trace


def _list_statements(
    execution: Execution, body: list[ast.stmt], namespace: dict[str, object], options: Options
) -> None:
    """A statement can still be described if the cell has not gone on to rebind what it read."""
    frame = InstrumentedFrame(SitedProgram(execution.trace.source, ""), options, execution, namespace, {})
    for index, statement in enumerate(body):
        step = frame.step_of(statement)
        needed, later = set(reads_of(statement).names), set(assigned_names(body[index + 1 :]))
        own = set(assigned_names([statement]))
        if needed.isdisjoint(own | later) and own.isdisjoint(later):
            record_late(frame, step, statement)
        else:
            step.ran.add("numpy")
            step.note = Fallback(reasons.NOT_EXAMINED, step.span)
