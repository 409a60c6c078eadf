"""Compiles a module with LLVM and loads it into the process."""

import collections
import functools
import hashlib
import itertools
import threading
from collections.abc import Callable
from typing import Any

from graphmagic.executor.native import numpy_internals
from graphmagic.machine.function import Module

MOST_LIBRARIES_KEPT = 256

_lock = threading.RLock()
_libraries: collections.OrderedDict[str, "Library"] = collections.OrderedDict()
_support: dict[str, Callable[[], "Library"]] = {}
_serial_numbers = itertools.count()


class Library:
    """Loaded machine code, which is freed with this object."""

    def __init__(self, code: bytes, imports: dict[str, int], exports: list[str]) -> None:
        builder = _llvm().JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        self._tracker = builder.link(_jit(), f"graphmagic{next(_serial_numbers)}")

    def __getitem__(self, name: str) -> int:
        return self._tracker[name]


@functools.cache
def _llvm() -> Any:
    import llvmlite.binding as llvm  # Importing it takes longer than most cells do.

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


@functools.cache
def _target(effort: int) -> Any:
    llvm = _llvm()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return target.create_target_machine(cpu=cpu, features=features, opt=effort, reloc="pic", codemodel="small")


@functools.cache
def _jit() -> Any:
    return _llvm().create_lljit_compiler(_target(2), use_jit_link=True)


def _compile(text: str, effort: int) -> bytes:
    llvm, target = _llvm(), _target(effort)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = target.triple, str(target.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=effort)
        options.loop_vectorization, options.slp_vectorization = effort > 1, False
        builder = llvm.create_pass_builder(target, options)
        builder.getModulePassManager().run(module, builder)
        return target.emit_object(module)


def support_library(prefix: str) -> Callable[[Callable[[Module], None]], None]:
    """Register the writer of the functions named `prefix.*`, which are compiled when code first calls one."""

    def register(write: Callable[[Module], None]) -> None:
        @functools.cache
        def library() -> Library:
            module = Module()
            write(module)
            return load(module, effort=1)

        _support[prefix] = library

    return register


def address_of(symbol: str) -> int:
    library = _support.get(symbol.partition(".")[0])
    return library()[symbol] if library else numpy_internals.address_of(symbol)


def load(module: Module, effort: int = 2) -> Library:
    text = str(module)
    key = hashlib.sha256(text.encode()).hexdigest()
    with _lock:
        if key not in _libraries:
            imports = {symbol: address_of(symbol) for symbol in module.imports}
            _libraries[key] = Library(_compile(text, effort), imports, module.exports)
            while len(_libraries) > MOST_LIBRARIES_KEPT:
                _libraries.popitem(last=False)
        _libraries.move_to_end(key)
        return _libraries[key]


def is_started() -> bool:
    return bool(_libraries)
