"""Says whether native code can run in this process at all, and if not, why."""

import ctypes
import functools
import sys
import sysconfig
from collections.abc import Callable

from graphmagic.frontend.source.definitions import is_from_signal_handler
from graphmagic.ir import reasons
from graphmagic.ir.reasons import Unsupported
from graphmagic.machine.function import Module
from graphmagic.machine.registers import F64
from graphmagic.native.host import numpy_internals, object_layouts
from graphmagic.native.host.float_errors import has_usable_flags
from graphmagic.native.linking import linker
from graphmagic.native.runtime import comparing, stack


def require_native_code() -> None:
    if not _platform_problem() and not stack.can_compile():
        raise Unsupported(reasons.SMALL_STACK)
    if problem := _platform_problem() or _llvm_problem():
        raise Unsupported(reasons.NATIVE_CODE_OFF, problem)


def require_objects() -> None:
    if not _finds_keys():
        raise Unsupported(reasons.NATIVE_CODE_OFF, "this Python hashes its keys in an unknown way")


@functools.cache
def _searcher(name: str) -> Callable[[object, object], int]:
    return ctypes.PYFUNCTYPE(ctypes.c_ssize_t, ctypes.py_object, ctypes.py_object)(linker.address_of(name))


def slot_in_dict(table: object, key: object) -> int | None:
    """Return the address of the value under a key, or 0 if there is none, or None if only Python can tell."""
    slot = _searcher(comparing.find.name)(table, key)
    return None if slot == comparing.UNSURE else slot


@functools.cache
def _finds_keys() -> bool:
    """Look up keys of each kind, in tables of each width that have had collisions and deletions."""
    find, is_member = map(_searcher, (comparing.find.name, comparing.is_member.name))
    samples = [-1, -2, 2**62, -(2**61), 2.5, "key", None, (), (-1, ("a", 1.0)), *range(0, 32768, 1024)]
    for keys in ["key", "other"], samples, [*samples, *range(3, 200)]:
        table, members = dict(zip(keys, keys, strict=True)), set(keys)
        members.remove(table.pop(keys[0]))
        for key in *keys[:50], "absent", (7, 8):
            slot, is_there = find(table, key), key in table
            if is_member(members, key) != is_there or (slot > comparing.UNSURE) != is_there:
                return False
            if is_there and numpy_internals.read_memory(slot) != id(key):
                return False
    return True


def known_problem() -> Unsupported | None:
    """It does not start LLVM to find out."""
    problem = _platform_problem() or (_llvm_problem() if _llvm_problem.cache_info().currsize else None)
    return Unsupported(reasons.NATIVE_CODE_OFF, problem) if problem else None


@functools.cache
def _platform_problem() -> str | None:
    if sys.implementation.name != "cpython" or sys.maxsize < 2**32:
        return "it needs 64-bit CPython"
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        return "this is a free-threaded build of Python"
    if not (numpy_internals.has_known_layouts() and object_layouts.has_known_layouts()):
        return "this Python or NumPy lays its objects out in an unknown way"
    return None if has_usable_flags() else "this processor's floating-point flags cannot be read"


@functools.cache
def _llvm_problem() -> str | None:
    try:
        return None if _rounds_each_step() else "llvmlite gave a wrong result in its self-test"
    except Exception as error:
        if is_from_signal_handler(error):
            raise
        first_line = str(error).partition("\n")[0].rstrip(".")
        return f"llvmlite failed its self-test with {type(error).__name__}: {first_line}"


def _rounds_each_step() -> bool:
    function = Module().function("self_test", F64, [F64] * 2, exported=True)
    a, b = function.parameters
    function.finish(function.call("c.sqrt", F64, a * b + (a * b - 1.0) * 2.0**60 + 3.0))
    library = linker.load(function.module.finish(), linker.DRAFT)
    assert library
    return ctypes.PYFUNCTYPE(*[ctypes.c_double] * 3)(library["self_test"])(1 + 2**-30, 1 - 2**-30) == 2.0
