"""The readable form of planned kernels, as `--ir` shows it."""

import collections
from collections.abc import Iterable, Iterator, Sequence

from graphmagic.fusion.nodes import (
    Accumulate,
    Argument,
    Array,
    Fold,
    Gather,
    LoopCall,
    Map,
    Node,
    Operand,
    Reduce,
    Roll,
    Size,
    Slice,
    Sweep,
    View,
)
from graphmagic.fusion.planner import Kernel


def format_kernels(kernels: Iterable[Kernel], title: str = "kernel") -> str:
    """Sizes are named `n0`, other numbers `x0`, views `v0` and nodes `%0`, alike in all the kernels."""
    printer = _Printer()
    return "\n".join(
        line for number, kernel in enumerate(kernels, 1) for line in printer.kernel(kernel, f"{title}.{number}")
    )


class _Printer:
    def __init__(self) -> None:
        self.names: dict[str, dict[object, str]] = collections.defaultdict(dict)
        self.views: dict[View, None] = {}  # Those of the current kernel.
        self.computed: Sequence[Node] = ()

    def name(self, prefix: str, thing: object) -> str:
        names = self.names[prefix]
        return names.setdefault(thing, f"{prefix}{len(names)}")

    def size(self, size: Size) -> str:
        return self.name("n", size) if size.known is None else str(size.known)

    def sizes(self, sizes: Iterable[Size]) -> str:
        return f"[{', '.join(map(self.size, sizes))}]"

    def type(self, array: Array) -> str:
        return f"{array.dtype}{self.sizes(array.shape)}"

    def use(self, operand: Operand) -> str:
        match operand:
            case Argument():
                return self.size(operand) if operand.dtype.kind in "iub" else self.name("x", operand)
            case View():
                self.views[operand] = None
                return self.name("v", operand)
            case Slice():
                return f"slice({self.use(operand.base)}, +{self.size(operand.offset)}, {self.sizes(operand.strides)})"
        assert isinstance(operand, Node)
        return self.use(operand.stored) if operand.stored and operand not in self.computed else self.name("%", operand)

    def node(self, node: Node) -> str:
        arguments = [*map(self.use, node.operands)]
        match node:
            case Gather():
                arguments.insert(0, self.use(node.source))
            case Sweep():
                arguments = [self.use(node.source), f"axis={node.axis}"]
            case Fold():
                arguments.append("axis=-1")
            case Reduce() if not node.whole:
                arguments.append(f"axes={list(range(-node.axes, 0))}")
            case Accumulate():
                arguments.append(f"axes={list(node.axes)}")
            case Roll():
                arguments.append(f"shifts={self.sizes(node.shifts)}")
        type_ = node.dtype if isinstance(node, Reduce) and node.whole else self.type(node)
        return f"{self.use(node)}: {type_} = {node.operation} {', '.join(arguments)}"

    def stages(self, kernel: Kernel) -> Iterator[str]:
        for stage in kernel.stages:
            root = stage.roots[0]
            kind = "vector loop" if isinstance(root, Map) else "NumPy's loop" if isinstance(root, LoopCall) else "rows"
            yield f"  {'reduction' if isinstance(root, Reduce | Accumulate) else kind}:"
            for node in kernel.nodes_of(stage):
                yield f"    {self.node(node)}"
                if output := kernel.outputs.get(node) or (isinstance(node, Accumulate) and node.total):
                    yield f"    store {self.use(node)}, {self.use(output)}"
                elif node in kernel.buffered:
                    yield f"    keep a block of {self.use(node)}"

    def kernel(self, kernel: Kernel, title: str) -> Iterator[str]:
        self.views, self.computed = {}, kernel.nodes
        stages = list(self.stages(kernel))
        yield f"{title}:"
        for view in self.views:
            place = f"{self.name('buffer', view.buffer)} at {self.name('address', view.start)}"
            layout = "contiguous" if view.is_dense else f"strides {self.sizes(view.strides)}"
            yield f"  {self.name('v', view)}: {self.type(view)} = view of {place}, {layout}"
        yield from stages
