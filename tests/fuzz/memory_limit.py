"""Has a program that grows without end fail before it fills the machine."""

import contextlib
import sys

SPARE_MEMORY = 2**30


@contextlib.contextmanager
def limited_memory():
    if sys.platform == "win32":
        yield
        return
    import resource

    import psutil

    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + SPARE_MEMORY, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
