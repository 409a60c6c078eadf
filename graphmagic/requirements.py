"""What must hold before the compiler can even be imported."""

import importlib


def unmet_requirement() -> str | None:
    """pip refuses an older NumPy, but one can still be put in front of it."""
    version = importlib.import_module("numpy").__version__
    return f"graphmagic needs NumPy 2.0 or later, and this is {version}" if version.startswith("1.") else None
