"""Compiles a module with LLVM and loads it into the process."""

import collections
import enum
import functools
import hashlib
import itertools
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from graphmagic.ir.locks import LINKING
from graphmagic.machine.function import Code, Module
from graphmagic.native.host import numpy_internals, system
from graphmagic.native.linking import disk_cache

MOST_LIBRARIES_KEPT = 256
LIBRARIES_PER_ENGINE = 32  # An engine keeps 10 kB of each library that it ever linked, until it is freed itself.
DRAFT = 0  # The effort at which LLVM only picks instructions. That is about eight times quicker.
TIDY = -1  # It only puts slots into registers first. Kernels are already written as they should run.
PIPELINE_VERSION = 3  # Raise it when the same text should compile to other code.

_libraries: collections.OrderedDict[str, "Library"] = collections.OrderedDict()
_support: dict[str, Callable[[], "Library"]] = {}
_needs: dict[str, Mapping[str, "Needs"]] = {}
_common: list[Callable[[], "Library"]] = []
_serial_numbers = itertools.count()
_unused: list[tuple[Any, object]] = []  # Libraries to unload, each with the engine that must outlive it.


class Needs(enum.Flag):
    """What a function that native code calls requires of its caller."""

    NOTHING = 0
    OWN_ARRAYS = enum.auto()  # Either the interpreter's lock, or array objects that no other thread knows.
    LOCK = enum.auto()
    KERNEL_STACK = enum.auto()  # Room for launching a kernel.


class Library:
    """Loaded machine code, which is freed after this object."""

    def __init__(self, code: bytes, imports: dict[str, int], exports: list[str]) -> None:
        builder = _llvm().JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        number = next(_serial_numbers)
        engine = _engine(number // LIBRARIES_PER_ENGINE)
        self._tracker = builder.link(engine, f"graphmagic{number}")
        # The collector must not enter LLVM without its lock, and a thread may still run the code at exit.
        weakref.finalize(self, _unused.append, (self._tracker, engine)).atexit = False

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
    placement = {"codemodel": "jitdefault"} if system.IS_WINDOWS else {"reloc": "pic", "codemodel": "small"}
    return target.create_target_machine(cpu=cpu, features=features, opt=effort, **placement)


@functools.lru_cache(maxsize=1)
def _engine(generation: int) -> Any:
    return _llvm().create_lljit_compiler(_target(1), use_jit_link=not system.IS_WINDOWS)


def _new_context() -> Any:
    llvm = _llvm()
    if llvm.llvm_version_info[0] > 15:
        return llvm.create_context()
    return llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))  # llvmlite 0.44 must be asked for opaque pointers.


def _free(passes: Any) -> None:
    """In some versions of llvmlite, an empty `_dispose` hides the real one, and each pipeline leaks 70 kB."""
    owners = (cls for cls in type(passes).__mro__ if "_dispose" in vars(cls) and cls is not _llvm().ffi.ObjectRef)
    vars(next(owners))["_dispose"](passes)
    passes.detach()


def _tidying_passes() -> Any:
    passes = _llvm().create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    return passes


def _compile(text: str, effort: int) -> bytes:
    llvm, target = _llvm(), _target(abs(effort))
    with _new_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = target.triple, str(target.target_data)
        module.verify()
        if effort != DRAFT:
            options = llvm.create_pipeline_tuning_options(speed_level=abs(effort))
            options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
            builder = llvm.create_pass_builder(target, options)
            can_tidy = hasattr(llvm.newpassmanagers.ModulePassManager, "add_sroa_pass")  # llvmlite 0.44 cannot.
            passes = _tidying_passes() if effort == TIDY and can_tidy else builder.getModulePassManager()
            passes.run(module, builder)
            _free(passes)
        return target.emit_object(module)


def support_library(
    prefix: str, needs: Mapping[str, Needs], *, is_common: bool = True
) -> Callable[[Callable[[Module], None]], None]:
    """Register the writer of the functions named `prefix.*`, which are compiled when code first calls one.

    `needs` has an entry for each of them.
    """
    _needs[prefix] = needs

    def register(write: Callable[[Module], None]) -> None:
        @functools.cache
        def library() -> Library:
            module = Module()
            write(module)
            loaded = load(module.finish(), effort=1)
            assert loaded
            return loaded

        _support[prefix] = library
        _common.extend([library] * is_common)

    return register


def needs_of(symbol: str) -> Needs:
    family = symbol.partition(".")[0]
    if family in _support:
        return _needs[family][symbol]
    if symbol == "py.Py_IncRef":
        return Needs.OWN_ARRAYS
    return Needs.LOCK if family in ("py", "numpy") else Needs.NOTHING


def address_of(symbol: str) -> int:
    library = _support.get(symbol.partition(".")[0])
    return library()[symbol] if library else numpy_internals.address_of(symbol)


@functools.cache
def _toolchain() -> str:
    llvm = _llvm()
    return repr(
        (llvm.llvm_version_info, llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features())
    )


def _identity(text: str, effort: int) -> str:
    """Code reaches Python and NumPy only through named symbols, so its text and the toolchain say everything."""
    return hashlib.sha256(f"{PIPELINE_VERSION} {effort} {_toolchain()} {text}".encode()).hexdigest()


def load(code: Code, effort: int = 2, *, only_if_ready: bool = False) -> Library | None:
    """With `only_if_ready`, return None rather than compile, or wait for another thread that does."""
    text = code.text
    if not LINKING.acquire(blocking=not only_if_ready):
        return None
    try:
        while _unused:
            _unused[0][0].close()
            del _unused[0]
        key = _identity(text, effort)
        if key not in _libraries:
            if (machine_code := disk_cache.read(key)) is None:
                if only_if_ready:
                    return None
                disk_cache.write(key, machine_code := _compile(text, effort))
            _libraries[key] = Library(
                machine_code, {symbol: address_of(symbol) for symbol in code.imports}, code.exports
            )
            while len(_libraries) > MOST_LIBRARIES_KEPT:
                _libraries.popitem(last=False)
        _libraries.move_to_end(key)
        return _libraries[key]
    finally:
        LINKING.release()


def load_common_support() -> None:
    for library in _common:
        library()


def is_started() -> bool:
    return bool(_libraries)
