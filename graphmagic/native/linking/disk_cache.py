"""Keeps machine code on disk between sessions. Any trouble with the folder only costs a compilation."""

import contextlib
import hashlib
import os
import stat
import tempfile
from pathlib import Path

import platformdirs

LARGEST_CACHE_BYTES = 64 << 20
_SUFFIX = ".code"
_DIGEST_BYTES = 32


def folder() -> Path:
    return (
        Path(os.environ.get("GRAPHMAGIC_CACHE_DIR") or platformdirs.user_cache_dir("graphmagic")).expanduser()
        / "native"
    )


def _private_folder() -> Path:
    """What is in it gets executed, so nobody else may be able to write there."""
    path = folder()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = path.stat()  # Windows has no such bits. There, a folder in the user's profile is private.
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)):
        raise PermissionError(path)
    return path


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def read(key: str) -> bytes | None:
    with contextlib.suppress(OSError):
        path = _private_folder() / (key + _SUFFIX)
        entry = path.read_bytes()
        if entry[:_DIGEST_BYTES] == _digest(key, code := entry[_DIGEST_BYTES:]):
            with contextlib.suppress(OSError):
                path.touch()
            return code
    return None


def write(key: str, code: bytes) -> None:
    with contextlib.suppress(OSError):
        home = _private_folder()
        # Renaming is atomic, so another kernel sees the whole entry or none. A leftover part ages out like an entry.
        with tempfile.NamedTemporaryFile(dir=home, suffix=_SUFFIX, delete=False) as part:
            part.write(_digest(key, code) + code)
        os.replace(part.name, home / (key + _SUFFIX))
        if key.startswith("0"):  # One write in sixteen, since listing a full folder takes as long as compiling.
            prune(LARGEST_CACHE_BYTES)


def prune(most_bytes: int) -> None:
    """Remove the entries that have gone unused for longest."""
    with contextlib.suppress(OSError):
        entries = sorted(
            ((path.stat(), path) for path in folder().glob("*" + _SUFFIX)), key=lambda each: -each[0].st_mtime
        )
        total = 0
        for status, path in entries:
            total += status.st_size
            if total > most_bytes:
                path.unlink(missing_ok=True)


def clear() -> None:
    prune(-1)
