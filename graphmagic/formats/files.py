"""Names a file, and writes it all at once or not at all."""

import contextlib
import os
import secrets
import shutil
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """Replace the file, or the one that it links to. A failure leaves the earlier file whole."""
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    # Not `tempfile`, whose files only their owner can read.
    draft = target.with_name(f".graphmagic-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def with_suffix(file_name: str | os.PathLike[str], file_format: str) -> Path:
    name, suffix = os.fspath(file_name), f".{file_format.lower()}"
    return Path(name if name.lower().endswith(suffix) else name + suffix)
