"""What a primitive is, and the table that finds one from the function, method or attribute that the user wrote."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from graphmagic.ir import reasons
from graphmagic.ir.graph import Effect, Operation, Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import Type
from graphmagic.machine.function import Function
from graphmagic.machine.registers import Register

PRIMITIVES: dict[str, "Primitive"] = {}
METHODS: dict[str, "Primitive"] = {}
ATTRIBUTES: dict[str, "Primitive"] = {}
_FUNCTIONS: dict[int, tuple[object, "Primitive"]] = {}


@dataclass(frozen=True)
class Signature:
    """The names of the arguments that a primitive takes, separated by spaces.

    `operands` become a node's inputs, and those after a "/" are optional. "*" takes any number of them.
    `options` follow them, and `keywords` can only be named. Both must be constants, and become attributes.
    """

    operands: str = "*"
    options: str = ""
    keywords: str = ""
    defaults: Mapping[str, Value] = field(default_factory=dict)  # For operands.

    def bind(
        self, arguments: list[Value], keywords: dict[str, Value], subject: str
    ) -> tuple[list[Value], dict[str, Value]]:
        required = self.operands.partition("/")[0].split()
        names = self.operands.replace("/", "").split()
        if self.operands == "*":
            required, names = [], [str(index) for index in range(len(arguments))]
        bound = dict(zip(names + self.options.split(), arguments, strict=False))
        allowed = {*names, *self.options.split(), *self.keywords.split()} - bound.keys()
        if len(bound) < len(arguments) or not keywords.keys() <= allowed:
            raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, subject)
        bound = {**self.defaults, **bound, **keywords}
        given = [name for name in names if name in bound]
        if given != names[: len(given)] or len(given) < len(required):
            raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, subject)
        return [bound.pop(name) for name in given], bound


@dataclass(eq=False, repr=False, kw_only=True)
class Primitive(Operation):
    """An operation with a value. Every rule takes a node's inputs, then its attributes as keywords.

    - `evaluate` computes it with NumPy.
    - `infer` gives its type from `Value`s, or raises `Unsupported`. Without one, a small example is evaluated.
    - `infer_sizes` may give Symbols a type where an example would lose sizes, or guess unknown ones wrongly.
    - `expand`, which first takes a `GraphWriter`, may write it in other primitives. It returns None to decline.

    The rules for `grad` and `vmap` are written in NumPy, and get `Symbol`s.

    - `gradient` has a rule for each operand, or None where the derivative is zero. It first takes the result's
      cotangent and the result, and gives the operand's cotangent. The last rule serves any further operands.
    - `batch` gets some operands as `Batched`, and gives all the results, along a new first axis.
    - `composite` computes the same in simpler primitives, and so stands in for a missing `gradient` or `batch`.
    """

    effects: Effect = Effect.READS | Effect.RAISES
    evaluate: Callable[..., Any]
    signature: Signature = Signature()
    infer: Callable[..., Type] | None = None
    expand: Callable[..., Value | None] | None = None
    infer_sizes: Callable[..., Type | None] | None = None
    expands_unions: bool = False  # `expand` takes unions too, where splitting them would take many branches.
    makes_view: bool = False  # The result may share memory with the first operand.
    warns_below: int = 0  # It warns by itself if its first operand has an axis shorter than this and `ddof`.
    is_folded_first: bool = False  # No file format has it, so a whole graph computes it on constants at once.
    passes_saved: int = 0  # How often NumPy goes over the elements, if native code does it in one go.
    gradient: tuple[Callable[..., Any] | None, ...] = ()
    batch: Callable[..., Any] | None = None
    composite: Callable[..., Any] | None = None
    same_for_batch: bool = False  # `batch` gives one result, which holds for every example.


class Checks(Protocol):
    """How a scalar rule says that Python or NumPy would not simply give the value that it computed."""

    function: Function

    def leave_if(self, condition: Register) -> None:
        """Hand the statement back to Python."""

    def overflows_if(self, condition: Register) -> None:
        """NumPy would report an integer overflow."""

    def watch(self, result: Register, *operands: Register, carried: Iterable[Register] = ()) -> Register:
        """NumPy would report a new NaN or infinity in `result`. One in a `carried` operand would show there too."""


P = TypeVar("P", bound=Primitive)


def define(primitive: P, *functions: object, method: str = "", attribute: str = "") -> P:
    """Add a primitive to the table, under each way to write it."""
    if PRIMITIVES.setdefault(primitive.name, primitive) is not primitive:
        raise ValueError(f"two primitives are named {primitive.name}")
    for function in functions:
        _FUNCTIONS[id(function)] = function, primitive
    for name in method.split():
        METHODS[name] = primitive
    if attribute:
        ATTRIBUTES[attribute] = primitive
    return primitive


def primitive_for(function: object) -> Primitive | None:
    return _FUNCTIONS.get(id(function), (None, None))[1]


def functions_of(primitive: Primitive) -> list[Any]:
    return [function for function, each in _FUNCTIONS.values() if each is primitive]


def add_rules(
    primitive: Primitive | str,
    *gradient: Callable[..., object] | None,
    batch: Callable[..., object] | None = None,
    composite: Callable[..., Any] | None = None,
) -> None:
    """Give a primitive its rules for `grad` and `vmap`."""
    if isinstance(primitive, str):
        primitive = PRIMITIVES[primitive]
    primitive.gradient = gradient or primitive.gradient
    primitive.batch = batch or primitive.batch
    primitive.composite = composite or primitive.composite
