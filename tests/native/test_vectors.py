"""One text gives vector code, and the same bits, on each kind of processor."""

import collections
import functools
import platform
import re

import pytest

from graphmagic.executor.warming import warm_up
from graphmagic.native.linking import linker

SETUP = """
a = rng.normal(size=(37, 67)); a[3, 5] = np.nan
pixels, points = rng.integers(0, 256, (37, 67, 3), dtype=np.uint8), rng.normal(size=(67, 3))
z, at = a + 1j * a[::-1], rng.integers(-67, 67, 99)
"""
CELL = """
for i in range(2):
    b = np.where(a > 0, a / 4, a[::-1, ::-1] / 3) + a[:, :1]  # native
    a[1:] += b[1:] * 2  # native
    grey = pixels[..., 0] * 0.3 + pixels[..., 2] * np.float32(0.7)  # native
    dark = (pixels >> 1) + pixels[..., :1]  # native
    lengths = np.sqrt((points * points).sum(axis=1)) * a[i]  # native
    z = np.conj(z) + z[:, ::-1] - b  # native
    picked, columns, best = lengths[at], b.max(axis=0), b.argmin(axis=0)  # native
    positive = b[b > 0]  # native
"""


@pytest.fixture
def modules(monkeypatch, tmp_path):
    """The text of everything that is compiled, which no cache hides."""
    warm_up()
    texts, compile_ = [], linker._compile
    monkeypatch.setenv("GRAPHMAGIC_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(linker, "_libraries", collections.OrderedDict())
    monkeypatch.setattr(linker, "_compile", lambda text, effort: texts.append(text) or compile_(text, effort))
    return texts


def machine(triple, cpu, effort):
    return linker._llvm().Target.from_triple(triple).create_target_machine(cpu, "", effort, "pic", "small")


@pytest.mark.parametrize("cpu", ["x86-64-v2", "x86-64-v3", "x86-64-v4"])
def test_each_generation_of_x86_gives_the_same_bits(same, modules, monkeypatch, cpu):
    needed = {"x86-64-v2": "sse4.2", "x86-64-v3": "avx2", "x86-64-v4": "avx512bw"}[cpu]
    if platform.machine() != "x86_64" or not linker._llvm().get_host_cpu_features().get(needed):
        pytest.skip(f"this processor has no {needed}")
    monkeypatch.setattr(linker, "_target", functools.partial(machine, linker._llvm().get_process_triple(), cpu))
    same(SETUP, CELL)
    assert modules


@pytest.mark.parametrize(
    ("triple", "cpu", "instruction"),
    [
        ("x86_64-linux-gnu", "x86-64-v3", r"vaddpd.*%ymm"),
        ("x86_64-linux-gnu", "x86-64-v4", r"vaddpd.*%zmm"),
        ("aarch64-linux-gnu", "generic", r"fadd\s+v\d+\.2d"),
    ],
)
def test_even_a_draft_uses_the_vector_registers(notebook, modules, triple, cpu, instruction):
    llvm = linker._llvm()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        target = machine(triple, cpu, linker.DRAFT)
    except RuntimeError:
        pytest.skip(f"this llvmlite was built without {triple}")
    notebook.plain(SETUP)
    notebook.run(CELL, drafts=True)
    with linker._new_context() as context, llvm.parse_assembly(modules[0], context) as module:
        module.triple, module.data_layout = triple, str(target.target_data)
        assert re.search(instruction, target.emit_assembly(module))
