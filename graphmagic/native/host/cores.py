"""How many threads are worth running."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

MOST_THREADS = 64


def thread_count() -> int:
    setting = os.environ.get("GRAPHMAGIC_NUM_THREADS", "").strip()
    if setting and not (setting.isdecimal() and int(setting) > 0):
        raise ValueError(f"GRAPHMAGIC_NUM_THREADS must be a whole number from 1 up, not {setting!r}")
    return min(int(setting or available_cores()), MOST_THREADS)


@functools.cache
def available_cores(root: Path = Path("/")) -> int:
    """A container sees all of its host's cores, but is paused whenever it has used up its quota of their time."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *map(math.ceil, _quotas(root))])


def _quotas(root: Path) -> Iterator[float]:
    """Yield the limits, in cores, of this process's control groups and of those above them."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text(errors="replace").splitlines():
            _, controllers, path = line.split(":", 2)
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            group = Path(path.lstrip("/"))
            for each in (group, *group.parents) if not controllers or "cpu" in controllers.split(",") else ():
                with contextlib.suppress(OSError, ValueError):  # There is no such file, or it says "max".
                    folder = root / "sys/fs/cgroup" / controllers / each
                    quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                    if quota > 0:
                        yield quota / period
