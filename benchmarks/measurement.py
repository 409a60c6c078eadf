"""One sample: one engine on one workload, in a new process with an empty compile cache."""

import contextlib
import io
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from benchmarks.catalogue import WORKLOADS, Workload
from benchmarks.engines import ENGINES, Engine, Refusal
from benchmarks.parity import fingerprints

TIMEOUT_SECONDS = 180
TRIVIAL_REPEATS = 50


@dataclass
class Sample:
    """Times are in seconds. `status` is `ok`, `refused`, `failed`, or `wrong` for a peer's wrong result."""

    status: str = "ok"
    detail: str = ""
    first: float | None = None
    warm: float | None = None
    compile: float | None = None
    load: float | None = None
    peak_bytes: int | None = None
    fingerprints: list[dict[str, str]] = field(default_factory=list)  # After the first run and after the last.


def reset_peak_memory() -> None:
    if sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")


def peak_memory() -> int:
    """Return the most resident bytes since the last reset, or 0 where the system does not tell."""
    if sys.platform != "linux":
        return 0
    return int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024


def visible_state(shell: InteractiveShell, output: str) -> dict[str, Any]:
    names = {n: v for n, v in shell.user_ns.items() if not n.startswith("_") and n not in shell.user_ns_hidden}
    return {**names, "printed output": output}


def measure(
    engine: Engine, repeats: int, describe: Callable[[dict[str, Any]], dict[str, str]] = fingerprints
) -> Sample:
    shell, workload = engine.shell, engine.workload
    start = time.perf_counter()
    engine.load()
    sample = Sample(load=time.perf_counter() - start)
    times, peak = [], 0
    for run in range(repeats + 1):
        engine.run_cell(workload.setup)
        call, result = engine.prepare(), None
        with contextlib.redirect_stdout(io.StringIO()) as output:
            reset_peak_memory()
            start = time.perf_counter()
            result = call()
            times.append(time.perf_counter() - start)
            peak = max(peak, peak_memory())
        if run == 0:
            engine.after_first_run()
        if run in (0, repeats) and not engine.is_peer:
            sample.fingerprints.append(describe(visible_state(shell, output.getvalue())))
    sample.first, sample.warm, sample.peak_bytes = times[0], min(times[1:]), peak or None
    sample.compile = engine.compile_seconds(times[0], min(times[1:]))
    if difference := engine.check_result(result):
        sample.status, sample.detail = "wrong", difference
    return sample


def measure_in_new_process(workload: Workload, engine: str, repeats: int, flags: str) -> Sample:
    repeats = TRIVIAL_REPEATS if workload.name == "trivial" else repeats
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "sample.json")
        command = [sys.executable, "-m", __name__, workload.name, engine, str(repeats), flags, str(answer)]
        environment = {**os.environ, "GRAPHMAGIC_CACHE_DIR": str(Path(folder, "cache")), "IPYTHONDIR": folder}
        environment["TORCHINDUCTOR_CACHE_DIR"] = str(Path(folder, "torch"))
        try:
            done = subprocess.run(
                command, cwd=Path(__file__).parents[1], env=environment, capture_output=True, timeout=TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            return Sample("failed", f"no result after {TIMEOUT_SECONDS} s")
        if done.returncode:
            last_words = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
            return Sample("failed", " ".join([f"exit status {done.returncode}.", *last_words]))
        return Sample(**json.loads(answer.read_text(encoding="utf-8")))


def new_shell() -> InteractiveShell:
    return InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))


def main(workload: str, engine: str, repeats: str, flags: str, answer: str) -> None:
    try:
        sample = measure(ENGINES[engine](new_shell(), WORKLOADS[workload], flags), int(repeats))
    except Refusal as refusal:
        sample = Sample("refused", str(refusal))
    Path(answer).write_text(json.dumps(asdict(sample)), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
