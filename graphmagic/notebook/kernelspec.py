"""Registers the kernel with a Jupyter that is installed somewhere else."""

import importlib.metadata
import json
import shutil
import sys
import tempfile
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager

NAME = "graphmagic"


def install_kernel(prefix: str | None) -> str:
    """Install under a prefix, or else for this user, and return the spec's folder."""
    with tempfile.TemporaryDirectory() as scratch:  # The destination may be the shipped spec itself.
        folder = Path(shutil.copytree(_shipped_spec(), Path(scratch, NAME)))
        spec = json.loads((folder / "kernel.json").read_text(encoding="utf-8"))
        spec["argv"][0] = sys.executable
        (folder / "kernel.json").write_text(json.dumps(spec, indent=2) + "\n", encoding="utf-8")
        return KernelSpecManager().install_kernel_spec(str(folder), NAME, user=prefix is None, prefix=prefix)


def _shipped_spec() -> Path:
    in_checkout = Path(__file__).parents[2] / "kernel"
    if (in_checkout / "kernel.json").is_file():
        return in_checkout
    for file in importlib.metadata.files(NAME) or []:
        if file.name == "kernel.json" and Path(file.locate()).is_file():
            return Path(file.locate()).parent
    raise FileNotFoundError("the kernel's files have been removed from this environment: install graphmagic again")
