"""Random draws give the library's own numbers, and leave its generator in the same state."""

import subprocess
import sys
import threading

import numpy as np
import pytest

from graphmagic.native.host import generators
from graphmagic.primitives import draws

SETUP = """
import random
random.seed(1)
np.random.seed(2)
own, old = random.Random(3), np.random.RandomState(4)
values, small = np.arange(40.0)[::-3], np.arange(20, dtype=np.int8)
weights = np.arange(14) / 91
single, double, whole, byte = np.float32(0.3), np.float64(1.5), np.int64(7), np.uint8(255)
out = []
"""
STATES = """
def plain(state):
    return {key: plain(each) for key, each in state.items()} if type(state) is dict else np.asarray(state).tolist()
states = [random.getstate(), own.getstate(), plain(rng.bit_generator.state)]
states += [plain(each.get_state(legacy=False)) for each in (old, np.random)]
out = [(type(each).__name__, each) for each in out]
"""


def lines(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split(";")]


def loop(calls, steps=40, mark="  # native"):
    body = "".join(f"    x{n} = {call}{mark}\n    out.append(x{n})\n" for n, call in enumerate(calls))
    return f"for i in range({steps}):\n{body}{STATES}"


def on(generator, text):
    return [f"{generator}.{call}" for call in lines(text)]


def in_groups(calls, size=12):
    return [calls[start : start + size] for start in range(0, len(calls), size)]


PYTHON = """
    random(); uniform(-1, 2.5); uniform(b=i, a=2**60 + 1); uniform(double, 3); gauss(); gauss(i, sigma=-0.5)
    gauss(whole, 2); normalvariate(1, 2); expovariate(i + 0.5); expovariate(-double); lognormvariate(double, 0.25)
    randint(-3, i); randint(whole, whole); randrange(i + 1); randrange(-2**62, 2**62 - 1); randrange(100, i, -7)
    randrange(2**32); randrange(1, 50, step=whole); getrandbits(i + 1); getrandbits(63); choice(values)
    choice((1, 2.5, True)); choice([-1, i]); choice(range(3, 50, 4))
"""
NUMPY = """
    random(); random(3); uniform(); uniform(-i, single, (2, 3)); normal(); normal(i, scale=double, size=i)
    standard_normal(); standard_normal((whole, 3)); exponential(); exponential(byte, 2); standard_exponential()
    standard_exponential(size=[2, i]); lognormal(); lognormal(1, 0, None); poisson(); poisson(i * 3, size=2)
    binomial(i, 0.3); binomial(i * 30, p=0.8, size=5); binomial(7, i % 2); laplace(1, 2); gumbel(); logistic(scale=3)
    triangular(0, i, 50); choice(i + 1); choice(values); choice([1, 2.5]); choice((-1, 1), size=(2, i))
    choice(small, 5); choice(9, 4); choice(3, p=[0.25, 0, 0.75]); choice(values, p=weights)
    choice(14, 9, True, weights); choice([True, False], size=3, p=(0.9, 0.1)); choice(whole); choice(1, p=[1.0])
"""
GENERATOR = """
    integers(i + 1); integers(-5, whole, 3); integers(i, i, endpoint=True); integers(2**40, size=(2, 2))
    integers(-2**63, 2**63 - 1, endpoint=True); beta(0.5, i + 1); chisquare(3); f(2, 3); gamma(i / 9, 2); pareto(2)
    noncentral_chisquare(2, i); noncentral_f(2, 3, i); power(2); rayleigh(); standard_cauchy(); standard_gamma(i, 2)
    standard_t(4); vonmises(1, i); wald(1, 2); weibull(i); geometric(1 / (i + 1)); logseries(0.7); zipf(2, size=2)
"""
LEGACY = """
    rand(); rand(2, i); randn(); randn(3); random_sample(); randint(i + 1); randint(-5, 2**40, size=3); uniform(3, -i)
"""
CALLS = on("own", PYTHON) + on("rng", NUMPY + GENERATOR.lstrip()) + on("old", NUMPY + LEGACY.lstrip())


@pytest.mark.parametrize("calls", in_groups(CALLS), ids=lambda calls: calls[0])
def test_each_draw(same, calls):
    same(SETUP, loop(calls))


def test_every_distribution_is_tested():
    for generator, table in ("own", draws.PYTHON_DISTRIBUTIONS), ("rng", draws.NUMPY_DISTRIBUTIONS):
        assert all(any(call.startswith(f"{generator}.{name}(") for call in CALLS) for name in table)


def test_hidden_generators_over_many_twists(same):
    calls = "random.random(); random.getrandbits(5); random.gauss(0, 1); np.random.randn(); np.random.randint(9)"
    same(SETUP, loop(lines(calls), steps=1500))


@pytest.mark.parametrize("bits", ["MT19937", "Philox", "SFC64", "PCG64DXSM"])
def test_other_bit_generators(same, bits):
    setup = f"rng, old = np.random.Generator(np.random.{bits}(5)), np.random.RandomState(np.random.{bits}(6))"
    same(SETUP + setup, loop(lines("rng.normal(); rng.integers(9); rng.random(); old.randn(); old.randint(9)"), 41))


@pytest.mark.parametrize("generator", ["own", "old", "rng"])
def test_shuffle(same, generator):
    setup = "items, empty, pairs = [1, 'a', None, 2.5, (3,)], [], np.arange(9) * 1j"
    names = "items", "empty", "values", "small", "pairs"
    body = "".join(f"    {generator}.shuffle({name})  # native\n" for name in names)
    same(SETUP + setup, f"for i in range(30):\n{body}{STATES}")


def test_choice_from_a_list_gives_the_item_itself(same):
    setup = "import sys\nwords = ['a' * n for n in range(20, 25)]\n"
    same(SETUP + setup, loop(["own.choice(words)"]) + "counts = list(map(sys.getrefcount, words))")


def test_parameters_of_several_types(same):
    cell = """
for i in range(40):
    scale = 2 if i % 3 else 0.5
    a = rng.normal(scale, scale)  # native
    b = own.uniform(scale, 7)  # native
    out.append(a + b)
"""
    same(SETUP, cell + STATES)


def test_native_and_python_draws_share_the_spare_normal(same):
    cell = """
for i in range(41):
    a = own.gauss(0, 1)  # native
    b = old.randn()  # native
    out.append(a + b)
    if i % 3 == 0:
        out.append(eval("own.gauss(0, 1) + old.randn()"))
    if i == 20:
        own.gauss_next = 3
        old.seed(5)
"""
    same(SETUP, cell + STATES)


# `v` and `k` are ordinary at first, and then take the values at the edges, which raise, warn or just work.
EDGES = """
    own.expovariate(v); own.lognormvariate(v, 1); own.gauss(double, v); own.uniform(v, 1); own.randrange(k)
    own.randrange(0, 9, k); own.randint(k, k); own.getrandbits(k % 99 - 1); own.choice(values[:k])
    rng.normal(v, v); rng.uniform(0, v); rng.beta(v, 1); rng.poisson(v); rng.geometric(v); rng.logseries(v)
    rng.binomial(k, 0.5); rng.binomial(3, v); rng.triangular(0, v, 1); rng.integers(k); rng.random((k, 2))
    rng.choice(k); rng.choice(2, p=[v, 0.5]); rng.choice(k, p=[0.5, 0.5]); old.uniform(-v, v); old.exponential(v)
    old.binomial(3, v); old.randint(1, k); old.randn(k)
"""


@pytest.mark.parametrize("calls", in_groups(lines(EDGES), 7), ids=lambda calls: calls[0])
def test_edge_and_bad_parameters(same, calls):
    setup = """
reals = [0.5] * 3 + [0.0, -0.0, 1.0, -1.0, 0.5 + 1.2e-8, 0.5 + 2e-8, 5e-324, 710.0, 1e19, 1e308, math.inf, math.nan]
counts = [2] * 3 + [0, 1, -1, 64, 65, 2**63 - 1, -2**63, 3, 3, 3, 3, 3]
"""
    template = """
for start in range(15):
    try:
        for i in (0, 1, start):
            v, k = reals[i], counts[i]
            x = {}  # native
            out.append(x)
    except (ArithmeticError, LookupError, ValueError) as error:
        out.append(str(error))
"""
    same(SETUP + setup, "".join(map(template.format, calls)) + STATES)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("own.choice([])", "IndexError"),
        ("own.randrange(5, step=2)", "TypeError"),
        ("own.getrandbits(k=2)", "TypeError"),
        ("rng.normal(1, loc=2)", "TypeError"),
        ("rng.random(2.0)", "TypeError"),
        ("old.rand((2, 2))", "TypeError"),
        ("rng.shuffle(frozen)", "ValueError"),
    ],
)
def test_bad_calls(same, call, error):
    same(SETUP + "frozen = np.arange(9.0)\nfrozen.flags.writeable = False", loop([call], mark=""), raises=error)


def test_calls_that_are_left_to_python(same):
    calls = """
        own.uniform(single, 1); own.randint(250, byte - 1); rng.normal(values); rng.random(()); rng.random(dtype='f')
        rng.integers(9, dtype=np.int8); rng.choice(9, 3, replace=False); old.gamma(2); rng.choice(2, p=[0, 1])
    """
    same(SETUP, loop(lines(calls), steps=5, mark=""))


def test_a_draw_waits_for_the_lock(notebook):
    rng, is_held, seen = notebook["rng"], threading.Event(), []
    cell = "for i in range(50):\n    x = rng.random()"
    notebook.run(cell)

    def hold():
        with rng.bit_generator.lock:
            is_held.set()
            threading.Event().wait(0.3)
            seen.append(rng.bit_generator.ctypes.next_double(rng.bit_generator.ctypes.state))

    thread = threading.Thread(target=hold)
    thread.start()
    is_held.wait()
    notebook.run(cell)
    thread.join()
    assert [*seen, notebook["x"]] == np.random.default_rng(0).random(101)[[50, 100]].tolist()


@pytest.mark.parametrize(
    ("name", "wrong", "call"),
    [
        ("TWISTER_INDEX", 12, "own.random()"),
        ("NEXT_DOUBLE", 16, "rng.random()"),
        ("HAS_SPARE", 44, "old.randn()"),
        ("_find_lock_word", lambda lock: None, "rng.normal()"),
        ("_library", lambda: generators.ctypes.pythonapi, "rng.normal()"),
    ],
)
def test_an_unknown_layout_costs_only_speed(same, monkeypatch, name, wrong, call):
    same(SETUP, loop([call], steps=3))  # The support code is written once, and must see the true layout.
    monkeypatch.setattr(generators, name, wrong)
    for probe in "_knows_twister", "_find_layout":
        monkeypatch.setattr(generators, probe, getattr(generators, probe).__wrapped__)
    trace = same(SETUP, loop([call], mark=""))
    assert all(step.decision != "native" for step in trace.steps.values() if step.span.text == f"x0 = {call}")


def test_numpy_random_is_not_imported():
    imports = "graphmagic.frontend.islands.objects.draws, graphmagic.native.objects.draws"
    subprocess.run(
        [sys.executable, "-c", f"import sys, {imports}; sys.exit('numpy.random' in sys.modules)"], check=True
    )
