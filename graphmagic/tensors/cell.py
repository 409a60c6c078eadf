"""Cell: a part of a network, with its Parameters and a `construct` method."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from graphmagic.frontend.source.definitions import is_jitted
from graphmagic.tensors import context
from graphmagic.tensors.calling import run_in_graph
from graphmagic.tensors.intrinsics import Intrinsic, Network, intrinsic
from graphmagic.tensors.parameter import UNNAMED, Parameter
from graphmagic.tensors.signatures import check_inputs, dynamic_axes
from graphmagic.tensors.tensor import Tensor


class Cell(Network):
    """Calling a Cell runs `construct`: from its compiled graph in GRAPH_MODE, and eagerly in PYNATIVE_MODE."""

    training = False
    _declared_inputs: tuple[Any, ...] | None = None
    _jit_config = context.DEFAULT_CONFIG

    @intrinsic(Intrinsic.MAKE_CELL)
    def __init__(self, auto_prefix: bool = True, flags: object = None) -> None:
        """There is nothing to set up: Parameters and Cells are found among the attributes."""

    def construct(self, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define `construct`")

    @intrinsic(Intrinsic.CALL_CELL)
    def __call__(self, /, *arguments: object, **keywords: object) -> Any:
        __tracebackhide__ = True
        if self._declared_inputs is not None:
            check_inputs(self._declared_inputs, arguments)
        if is_jitted(type(self).construct):  # It has `jit`, whose own settings apply.
            is_direct = self._declared_inputs is None
        else:
            is_direct = context.settings["mode"] == context.PYNATIVE_MODE
        if is_direct:
            return self.construct(*arguments, **keywords)
        return self._run(arguments, keywords, is_explained=False)

    def _run_explained(self, /, *arguments: object, **keywords: object) -> Any:
        return self._run(arguments, keywords, is_explained=True)

    def _run(self, arguments: tuple[object, ...], keywords: dict[str, object], is_explained: bool) -> Any:
        __tracebackhide__ = True
        axes = dynamic_axes(self._declared_inputs) if self._declared_inputs else ()
        return run_in_graph(self.construct, arguments, keywords, self._jit_config, axes, is_explained)

    @intrinsic(Intrinsic.ASSIGN_IN_CELL)
    def __setattr__(self, name: str, value: object) -> None:
        current = vars(self).get(name)
        is_data = isinstance(value, Tensor | np.ndarray | np.generic | int | float) and not isinstance(value, Parameter)
        if isinstance(current, Parameter) and is_data:
            current.set_data(value)
            return
        if isinstance(value, Parameter) and value.name == UNNAMED:
            value.name = name
        if isinstance(value, Cell):
            value._prefix_names(name)
        super().__setattr__(name, value)

    def _prefix_names(self, prefix: str) -> None:
        for path, parameter in self.parameters_and_names():
            if parameter.name == path:
                parameter.name = f"{prefix}.{path}"

    def _members(self) -> Iterator[tuple[str, Any]]:
        for name, value in vars(self).items():
            if isinstance(value, tuple | list) and value and isinstance(value[0], Parameter | Cell):
                yield from ((f"{name}.{index}", item) for index, item in enumerate(value))
            else:
                yield name, value

    def name_cells(self) -> dict[str, "Cell"]:
        return {name: value for name, value in self._members() if isinstance(value, Cell)}

    def cells(self) -> list["Cell"]:
        return list(self.name_cells().values())

    def cells_and_names(self) -> Iterator[tuple[str, "Cell"]]:
        """Yield this Cell and every one inside it, once each."""
        seen: set[int] = set()

        def visit(path: str, cell: Cell) -> Iterator[tuple[str, Cell]]:
            if id(cell) not in seen:
                seen.add(id(cell))
                yield path, cell
                for name, child in cell.name_cells().items():
                    yield from visit(f"{path}.{name}" if path else name, child)

        return visit("", self)

    def parameters_and_names(self) -> Iterator[tuple[str, Parameter]]:
        found: dict[int, tuple[str, Parameter]] = {}
        for path, cell in self.cells_and_names():
            for name, value in cell._members():
                if isinstance(value, Parameter):
                    found.setdefault(id(value), (f"{path}.{name}" if path else name, value))
        return iter(found.values())

    def get_parameters(self) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.parameters_and_names())

    def parameters_dict(self) -> dict[str, Parameter]:
        return dict(self.parameters_and_names())

    def trainable_params(self) -> list[Parameter]:
        return [parameter for parameter in self.get_parameters() if parameter.requires_grad]

    def set_train(self, mode: bool = True) -> "Cell":
        for _, cell in self.cells_and_names():
            cell.training = mode
        return self

    def set_grad(self, requires_grad: bool = True) -> "Cell":
        """Any Cell can be differentiated, so this changes nothing."""
        return self

    def set_inputs(self, *inputs: object) -> None:
        """Declare the inputs. One graph serves every size of an axis that is declared as None."""
        self._declared_inputs = inputs or None

    def get_inputs(self) -> tuple[Any, ...] | None:
        return self._declared_inputs

    def set_jit_config(self, jit_config: context.JitConfig) -> None:
        if not isinstance(jit_config, context.JitConfig):
            raise TypeError(f"expected a JitConfig, not {type(jit_config).__name__}")
        self._jit_config = jit_config

    def _summary(self) -> str:
        return ""

    def __repr__(self) -> str:
        inner = "".join(f"\n({name}): {cell!r}" for name, cell in self.name_cells().items()).replace("\n", "\n  ")
        return f"{type(self).__name__}({self._summary()}{inner}{inner and chr(10)})"


def lazy_inline(fn: Callable[..., object] | None = None, attrs: object = None, policy: object = None) -> Any:
    """Decorate a Cell's `__init__`, so that instances of the same structure share one compiled subgraph."""
    if fn is None:
        return lazy_inline
    vars(fn)["shares_graph"] = True
    return fn
