"""Generates calls of every primitive over all dtypes and special values, and puts each through a transform or a file.

The answer must be NumPy's, or a clear refusal. Derivatives are compared with finite differences and, if it is
installed, with JAX.

    PYTHONPATH=tests/transforms python tests/fuzz/transform_sweep.py --programs 20000 --seed 1
"""

import argparse
import collections
import functools
import importlib.util
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from graph_harness import by_differences, by_loop, interpret, mapped, traced, types_of
from rule_cases import CASES

from graphmagic.formats.errors import ExportError
from graphmagic.formats.exporting import export_graph
from graphmagic.formats.loading import LoadedGraph
from graphmagic.formats.model import Input
from graphmagic.ir.graph import Constant
from graphmagic.ir.reasons import Unsupported
from graphmagic.primitives.symbols import parts
from graphmagic.transforms.gradients import gradient
from graphmagic.transforms.tangents import tangent
from graphmagic.transforms.value_form.errors import TransformError

DTYPES = [
    np.dtype(each)
    for each in ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f4", "f4", "f4", "f8", "f8", "f8"]
]
SORTED_OPERANDS = {"searchsorted": 0, "digitize": 1, "interp": 1}
# Their integer operands are positions or counts, which must stay in range.
COUNTING = {"getitem", "index_set", "index_add", "take", "bincount", "reshape", "capacity", "roll", "ldexp", "arange"}
COUNTING |= {"zeros", "ones", "eye", "identity", "empty"}
# Rounding is magnified by cancellation or by the matrix, so these are compared against the size of their operands.
SUMS = "sum mean var std nansum median matmul dot inner vdot tensordot einsum convolve correlate trace cumsum polyval"
SUMS = {*SUMS.split(), "interp", "linspace", "builtin.sum", "sum_to", "index_add", "bincount", "sinc"}


class Skipped(Exception):
    """NumPy itself raises, or has no defined answer."""


class Wrong(Exception):
    pass


def special_values(dtype, is_summed):
    if dtype.kind == "b":
        return [False, True]
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        return [0, 1, 2, info.bits - 1, info.bits, info.max, info.max - 1, info.min, *[-1, -7] * (dtype.kind == "i")]
    info = np.finfo(dtype)
    sizes = [0.0, 1.0, 0.5, 2.0, 2.5, 30.0, np.inf, *([] if is_summed else [float(info.max) / 3, 1e4, info.tiny * 9])]
    return [*sizes, *(-each for each in sizes), np.nan]


def operand(case, position, random, dtype, is_special):
    usual = case.makers[position](random)
    kind = np.asarray(usual).dtype.kind
    if kind in "bc" or (kind == "i" and case.name in COUNTING) or case.name == "arange":
        return usual
    values = np.abs(usual) * 60 if dtype.kind == "u" else np.asarray(usual) * (1 if dtype.kind == "f" else 30)
    values = np.array(values > 15 if dtype.kind == "b" else values).astype(dtype)
    if is_special:
        pool = np.array(special_values(dtype, case.name in SUMS), dtype)
        if case.name == "einsum" and dtype.kind == "f":  # It may add before it multiplies, as with `optimize`.
            pool = pool[~np.isinf(pool)]
        values = np.where(random.random(values.shape) < 0.5, random.choice(pool, values.shape), values)
    if SORTED_OPERANDS.get(case.name) == position:
        values = np.sort(np.nan_to_num(values, posinf=99, neginf=-99) if case.name != "searchsorted" else values)
    return values[()]


def reference(function, *arguments):
    """A cast of NaN or of a number out of range has no defined result."""
    try:
        with warnings.catch_warnings(record=True) as caught, np.errstate(all="warn"):
            warnings.simplefilter("always")
            result = function(*arguments)
    except Exception as error:
        raise Skipped from error
    if any("in cast" in str(each.message) or "Complex" in each.category.__name__ for each in caught):
        raise Skipped
    if any(np.asarray(each).dtype == object or (type(each) is int and each >= 2**63) for each in parts(result)):
        raise Skipped
    return result


def compare(found, expected, scale=0.0, slack=1.0):
    for actual, wanted in zip(map(np.asarray, parts(found)), map(np.asarray, parts(expected)), strict=True):
        if (actual.dtype, actual.shape) != (wanted.dtype, wanted.shape):
            raise Wrong(f"{actual.dtype}{actual.shape} is not {wanted.dtype}{wanted.shape}")
        if wanted.dtype.kind in "fc":
            info = np.finfo(wanted.dtype)
            tolerance = slack * {2: 4e-3, 4: 2e-5}.get(info.bits // 8, 1e-11)
            same = np.isclose(actual, wanted, tolerance, max(tolerance * scale, 16 * float(info.tiny)), equal_nan=True)
        else:
            same = actual == wanted
        if not np.all(same):
            raise Wrong(f"{actual[~same][:4]} is not {wanted[~same][:4]}, at {np.argwhere(~same)[:4].tolist()}")


def scale_of(case, arguments):
    sizes = [
        np.abs(np.nan_to_num(np.asarray(each, float), posinf=0, neginf=0)) for each in arguments if np.isrealobj(each)
    ]
    return float(np.prod([each.max(initial=1) for each in sizes])) if case.name in SUMS else 0.0


def under_vmap(case, make, random):
    examples = [make() for _ in range(3)]
    free = [position for position in range(len(case.makers)) if position not in case.fixed]
    chosen = [each for each in free if random.random() < 0.6] or free
    if not chosen:
        raise Skipped
    in_axes = [0 if position in chosen else None for position in range(len(case.makers))]
    columns = zip(zip(*examples, strict=True), in_axes, strict=True)
    arguments = [column[0] if axis is None else np.stack(column) for column, axis in columns]
    expected = reference(functools.partial(by_loop, case.function), arguments, in_axes)
    found = interpret(mapped(traced, case.function, arguments, in_axes).body, arguments)[0]
    compare(found, expected, scale_of(case, arguments))


def under_grad(case, make, random):
    arguments = make()
    expected = reference(case.function, *arguments)
    wrt = [position for position, each in enumerate(arguments) if each.dtype.kind == "f"]
    if not wrt or not case.smooth or any(np.asarray(each).dtype.kind != "f" for each in parts(expected)):
        raise Skipped
    graph = traced(case.function, types_of(arguments))
    value, gradients = interpret(gradient(graph, wrt).body, arguments)[0]
    compare(value, expected, slack=0)
    if not all(np.isfinite(each).all() for each in parts(expected)):
        return
    ones = [np.ones_like(arguments[position])[()] for position in wrt]
    tangents = interpret(tangent(graph, wrt, with_value=False).body, [*arguments, *ones])[0]
    if all(np.isfinite(each).all() and np.abs(each).max(initial=0) < 1e3 for each in [*gradients, *arguments]):
        forward, backward = (sum(np.sum(each, dtype=float) for each in side) for side in (tangents, gradients))
        loose = 1e-1 if any(each.dtype == np.float16 for each in arguments) else 1e-3
        if abs(forward - backward) > loose * (1 + sum(np.sum(np.abs(each), dtype=float) for each in gradients)):
            raise Wrong(f"forward mode gives {forward}, and reverse mode {backward}")
    for position, found in zip(wrt, gradients, strict=True):
        check_derivative(case, graph, arguments, position, found)


def check_derivative(case, graph, arguments, position, found):
    """Finite differences decide where the function is smooth. JAX says where a NaN or a zero need not be."""
    wide = [each.astype(float) if each.dtype.kind == "f" else each for each in arguments]
    loose = {2: 1e-1, 4: 2e-3}.get(min(each.itemsize for each in arguments if each.dtype.kind == "f"), 2e-5)

    def total(*point):
        return sum(np.sum(each) for each in parts(reference(case.function, *point)))

    if all(np.all((np.abs(each) < 100) & ((np.abs(each) > 1e-9) | (each == 0))) for each in wide):
        fine, coarse = (by_differences(total, wide, position, step) for step in (1e-6, 1e-4))
        nearby = [
            *wide[:position],
            wide[position] + 1e-5 * (1 + np.arange(found.size).reshape(found.shape)),
            *wide[position + 1 :],
        ]
        is_smooth = np.allclose(fine, coarse, 1e-5, 1e-6) and np.allclose(
            fine, by_differences(total, nearby, position), 1e-2, 1e-3
        )
        if is_smooth and np.abs(fine).max(initial=0) < 1e3:
            if not np.allclose(found, fine, loose, loose * (1 + np.abs(fine).max(initial=0))):
                raise Wrong(f"the gradient for operand {position} is {found}, and differences give {fine}")
            return
    if (other := by_jax(graph, wide, position)) is not None:
        other = other.astype(found.dtype)
        is_lost = np.isfinite(other) & (
            ~np.isfinite(found) | ((found == 0) & (np.abs(other) > 1e-30) & (np.abs(other) < 1e-6))
        )
        if case.name == "special.rel_entr" and position == 0:  # At 0 the slope is -inf, where JAX's `where` gives 0.
            is_lost &= ~((wide[0] == 0) & np.isneginf(found))
        if is_lost.any() and found.dtype != np.float16:
            raise Wrong(f"the gradient for operand {position} is {found[is_lost]}, and JAX gives {other[is_lost]}")


@functools.cache
def _jax():
    if importlib.util.find_spec("jax") is None:
        return None
    import jax.scipy.special

    jax.config.update("jax_enable_x64", True)
    return jax


def by_jax(graph, arguments, position):
    """For a graph of one element-wise function that JAX has under the same name."""
    node, *rest = graph.body.nodes
    if not (jax := _jax()) or len(rest) != 1 or getattr(node.operation, "ufunc", None) is None:
        return None
    family, _, name = node.operation.name.rpartition(".")
    twin = getattr(jax.scipy.special if family else jax.numpy, name, None)
    if twin is None or any(isinstance(each, Constant) for each in node.inputs):
        return None
    try:
        return np.asarray(jax.grad(lambda *point: twin(*point).sum(), position)(*arguments))
    except (NotImplementedError, AttributeError, TypeError):
        return None


def through_a_file(file_format, case, make, random):
    arguments = make()
    expected = reference(case.function, *arguments)
    if case.name == "argsort" and np.unique(arguments[0]).size < arguments[0].size:
        raise Skipped  # NumPy's order of equal elements depends on the processor.
    dynamic = not case.static and random.random() < 0.3
    roles = [Input(f"x{place}", place) for place in range(len(arguments))]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph")
        export_graph(traced(case.function, types_of(arguments, dynamic)), roles, path, file_format)
        found = (run_onnx if file_format == "ONNX" else run_mindir)(path, arguments)
    compare(found, expected, scale_of(case, arguments), slack=5)


def run_onnx(path, arguments):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(str(path), options)
    return session.run(
        None, {each.name: np.asarray(x) for each, x in zip(session.get_inputs(), arguments, strict=True)}
    )


def run_mindir(path, arguments):
    return interpret(LoadedGraph(str(path)).graph_for(tuple(types_of(arguments))).body, arguments)[0]


WAYS = {
    "vmap": under_vmap,
    "grad": under_grad,
    "MindIR": functools.partial(through_a_file, "MINDIR"),
    "ONNX": functools.partial(through_a_file, "ONNX"),
}


def check(seed, number):
    """Return the outcome of one program, and what it was."""
    random = np.random.default_rng([seed, number])
    case, way = CASES[number // len(WAYS) % len(CASES)], list(WAYS)[number % len(WAYS)]
    choices = [each for each in DTYPES if each.kind == "f" or way != "grad"]
    common, is_special, made = choices[random.integers(len(choices))], random.random() < 0.7, []
    dtypes = [
        common
        if random.random() < 0.85 or case.name in ("index_add", "choose")
        else choices[random.integers(len(choices))]
        for _ in case.makers
    ]

    def make():
        made.append([operand(case, position, random, dtype, is_special) for position, dtype in enumerate(dtypes)])
        return made[-1]

    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            WAYS[way](case, make, random)
    except Skipped:
        return "skipped", ""
    except (Unsupported, TransformError, ExportError) as error:
        return "refused", f"{way} {case.name} {' '.join(map(str, dtypes))}: {str(error).splitlines()[-1]}"
    except Exception as error:
        has_no_derivative = way == "grad" and isinstance(error, np.linalg.LinAlgError) and "Singular" in str(error)
        if has_no_derivative or (isinstance(error, OverflowError) and "under vmap" in str(error)):
            return "refused", f"{way} {case.name}: {error}"
        shown = [np.asarray(each).tolist() for each in made[0]] if made else ""
        return "wrong", f"{way} {case.name} {' '.join(map(str, dtypes))} #{number}: {error!r}\n    {shown}"
    return "same", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", type=int, default=2000, help="how many to compare, without those skipped")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--numbers", type=int, nargs="+", help="run only these again")
    parser.add_argument("--ways", nargs="+", default=list(WAYS), choices=list(WAYS))
    parser.add_argument("--show", default="wrong", choices=("wrong", "refused"))
    options, counts = parser.parse_args(), collections.Counter()
    for number in options.numbers or range(sys.maxsize):
        if list(WAYS)[number % len(WAYS)] not in options.ways:
            continue
        outcome, description = check(options.seed, number)
        counts[outcome] += 1
        if outcome == options.show:
            print(description, flush=True)
        if counts["same"] + counts["wrong"] >= options.programs:
            break
    print(dict(counts))
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
