"""Random draws. The first input of each is the generator, and the sizes of an array of draws come last."""

import math
import sys
from dataclasses import dataclass
from typing import NamedTuple

from graphmagic.ir.graph import Effect, Operation
from graphmagic.ir.types import FLOAT, INT, ScalarType


class Domain(NamedTuple):
    """The magnitudes that native code draws for. Python takes the others, which are mostly errors, and NaN."""

    least: float = 0.0
    most: float = sys.float_info.max
    is_signed: bool = False  # If not, even -0.0 is outside, as it is for NumPy.


class Parameter(NamedTuple):
    name: str
    domain: Domain | None  # None is for an int that is not negative.
    default: float | None = None


@dataclass(eq=False, repr=False)
class Draw(Operation):
    effects: Effect = Effect.READS | Effect.WRITES | Effect.RAISES
    parameters: tuple[Parameter, ...] = ()  # Of a distribution. They are Python's floats and ints.
    result: ScalarType = FLOAT

    @property
    def method(self) -> str:
        return self.name.partition(".")[2]


def _distributions(family: str, table: dict[str, list[Parameter]], result: ScalarType = FLOAT) -> dict[str, Draw]:
    return {name: Draw(f"{family}.{name}", parameters=tuple(each), result=result) for name, each in table.items()}


def _positive(*names: str) -> list[Parameter]:
    return [Parameter(name, _POSITIVE) for name in names]


REAL, NOT_NEGATIVE, _POSITIVE = Domain(is_signed=True), Domain(), Domain(math.ulp(0.0))
# `random` computes with the user's own numbers. NumPy's would warn of an overflow, after the state has changed.
MODERATE = Domain(most=1e150, is_signed=True)
_MU_SIGMA = [Parameter("mu", MODERATE, 0.0), Parameter("sigma", MODERATE, 1.0)]
_SCALE = Parameter("scale", NOT_NEGATIVE, 1.0)
_LOC_SCALE = [Parameter("loc", REAL, 0.0), _SCALE]

# The methods of `random.Random`.
PYTHON_DISTRIBUTIONS = _distributions(
    "random",
    {
        "random": [],
        "uniform": [Parameter("a", MODERATE), Parameter("b", MODERATE)],  # The second input is `b - a`.
        "gauss": _MU_SIGMA,
        "normalvariate": _MU_SIGMA,
        "lognormvariate": [Parameter("mu", MODERATE), Parameter("sigma", MODERATE)],
        "expovariate": [
            Parameter("lambd", MODERATE._replace(least=1e-150), 1.0 if sys.version_info >= (3, 12) else None)
        ],
    },
)
RANDRANGE = Draw("random.randrange")  # Inputs: start, stop and step.
GETRANDBITS = Draw("random.getrandbits")
PYTHON_CHOICE = Draw("random.choice")
PYTHON_SHUFFLE = Draw("random.shuffle")

# The methods of `Generator`. NumPy exports a C function for each, so a line here is all that a new one needs.
NUMPY_DISTRIBUTIONS = _distributions(
    "numpy",
    {
        "beta": _positive("a", "b"),
        "chisquare": _positive("df"),
        "exponential": [_SCALE],
        "f": _positive("dfnum", "dfden"),
        "gamma": [Parameter("shape", NOT_NEGATIVE), _SCALE],
        "gumbel": _LOC_SCALE,
        "laplace": _LOC_SCALE,
        "logistic": _LOC_SCALE,
        "lognormal": [Parameter("mean", REAL, 0.0), Parameter("sigma", NOT_NEGATIVE, 1.0)],
        "noncentral_chisquare": [*_positive("df"), Parameter("nonc", NOT_NEGATIVE)],
        "noncentral_f": [*_positive("dfnum", "dfden"), Parameter("nonc", NOT_NEGATIVE)],
        "normal": _LOC_SCALE,
        "pareto": _positive("a"),
        "power": _positive("a"),
        "random": [],
        "rayleigh": [_SCALE],
        "standard_cauchy": [],
        "standard_exponential": [],
        "standard_gamma": [Parameter("shape", NOT_NEGATIVE)],
        "standard_normal": [],
        "standard_t": _positive("df"),
        "triangular": [Parameter(name, REAL) for name in ("left", "mode", "right")],
        "uniform": [Parameter("low", REAL, 0.0), Parameter("high", REAL, 1.0)],
        "vonmises": [Parameter("mu", REAL), Parameter("kappa", NOT_NEGATIVE)],
        "wald": _positive("mean", "scale"),
        "weibull": [Parameter("a", NOT_NEGATIVE)],
    },
) | _distributions(
    "numpy",
    {
        "binomial": [Parameter("n", None), Parameter("p", Domain(most=1.0))],
        "geometric": [Parameter("p", _POSITIVE._replace(most=1.0))],
        "logseries": [Parameter("p", Domain(most=math.nextafter(1.0, 0.0)))],
        "poisson": [Parameter("lam", Domain(most=9e18), 1.0)],
        "zipf": [Parameter("a", Domain(math.nextafter(1.0, 2.0)))],
    },
    INT,
)
# Those of `RandomState` have the same parameters, and some have older algorithms.
LEGACY_DISTRIBUTIONS = {
    name: NUMPY_DISTRIBUTIONS[name]
    for names in (
        ("gumbel", "laplace", "logistic", "poisson", "random", "triangular", "uniform"),
        ("binomial", "exponential", "lognormal", "normal", "standard_exponential", "standard_normal"),
    )
    for name in names
}
INTEGERS = Draw("numpy.integers")  # Inputs: low and high. It has the attribute `endpoint`.
NUMPY_CHOICE = Draw("numpy.choice")  # Inputs: an int or a vector, and the vector of probabilities or None.
NUMPY_SHUFFLE = Draw("numpy.shuffle")
