"""Tells the user's own files, whose functions may be compiled, from those of installed libraries."""

import contextlib
import functools
import os
import site
import sys
import sysconfig
from pathlib import Path
from types import ModuleType

_HEAP_TYPE = 1 << 9
_PACKAGE = str(Path(__file__).parents[2]) + os.sep
_INSTALLED = [
    Path(each) for each in (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
]
_EXTENSION_SOURCES = (".pyx", ".pxd", ".pxi")  # Compiled extensions name these in their frames, by relative paths.


def is_own_file(filename: str) -> bool:
    return filename.startswith(_PACKAGE)


@functools.lru_cache(maxsize=4096)
def is_user_file(filename: str) -> bool:
    if filename.startswith("<"):
        return not filename.startswith("<frozen ")
    if is_own_file(filename) or filename.endswith(_EXTENSION_SOURCES):
        return False
    with contextlib.suppress(OSError):
        path = Path(os.path.abspath(filename))
        if any(map(path.is_relative_to, _INSTALLED)):
            return False
        for folder in filter(path.is_relative_to, map(Path, map(os.path.abspath, sys.path))):
            if f"\n{path.relative_to(folder).as_posix()},".encode() in _records(folder, folder.stat().st_mtime_ns):
                return False
    return True


def is_user_module(name: object) -> bool:
    """Before it is imported, any module may be the user's."""
    module = sys.modules.get(name) if type(name) is str else None
    if module is None or name == "__main__":
        return True
    filename = vars(module).get("__file__") if issubclass(type(module), ModuleType) else None
    return type(filename) is str and is_user_file(filename)


def is_user_class(cls: type) -> bool:
    return bool(cls.__flags__ & _HEAP_TYPE) and is_user_module(type.__dict__["__module__"].__get__(cls))


@functools.lru_cache(maxsize=16)
def _records(folder: Path, changed: int) -> bytes:
    """Return the lists of the files that installers have put in a folder, as `pip --target` does."""
    return b"".join(b"\n" + record.read_bytes() for record in folder.glob("*.dist-info/RECORD"))
