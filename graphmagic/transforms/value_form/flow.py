"""Turns jumps into data: `break`, `continue` and `return` set a status, which guards the code that they skip."""

from collections.abc import Callable

from graphmagic.ir import operations
from graphmagic.ir.graph import Constant, Region, Value
from graphmagic.ir.types import BOOL
from graphmagic.primitives.inference import constant
from graphmagic.primitives.writer import GraphWriter
from graphmagic.transforms.value_form.aliases import Memory
from graphmagic.transforms.value_form.errors import TransformError
from graphmagic.transforms.value_form.paths import Join, Path, Status

MOST_LOOP_PASSES = 30


class Flow:
    def __init__(self, writer: GraphWriter) -> None:
        self.writer = writer
        self.path = Path(Memory(writer, {}))

    def fork(self, test: Value, *branches: Callable[[], object]) -> None:
        if isinstance(test, Constant):
            branches[not test.value]()
            return
        writer, span, before, ends = self.writer, self.writer.span, self.path, []
        for branch in branches:
            self.path = before.copy()
            with writer.inside(Region()) as region:
                branch()
            ends.append((self.path, region))
            writer.span = span
        join = Join(writer, before, *ends)
        for side, region in enumerate(join.regions):
            with writer.inside(region):
                writer.emit(operations.YIELD, join.passed(side, list(join.channels)))
        node = writer.emit(operations.IF, [test], None, join.regions)
        node.outputs = join.values
        for output in node.outputs:
            output.node = node
        self.path = join.joined

    def _has_status(self, status: Status) -> Value:
        return self.writer.apply("op.eq", self.path.status, constant(int(status)))

    def if_running(self, write: Callable[[], object]) -> None:
        others = self.path.statuses - {Status.RUNNING}

        def running() -> None:
            self.path.narrow(Status.RUNNING)
            write()

        if Status.RUNNING in self.path.statuses:
            self.fork(self._has_status(Status.RUNNING), running, lambda: self.path.narrow(*others))

    def change_status(self, old: Status, new: Status) -> None:
        path = self.path
        if old in path.statuses:
            path.status = self.writer.apply("choose", self._has_status(old), constant(int(new)), path.status)
            path.narrow(*path.statuses - {old} | {new})

    def stop(self) -> None:
        self.change_status(Status.RUNNING, Status.ENDED)

    def end_iteration(self) -> None:
        self.change_status(Status.CONTINUING, Status.RUNNING)
        self.change_status(Status.BREAKING, Status.BROKEN)

    def end_loop(self, otherwise: Callable[[], object] | None) -> None:
        self.change_status(Status.ENDED, Status.RUNNING)
        if otherwise:
            self.if_running(otherwise)
        self.change_status(Status.BROKEN, Status.RUNNING)

    def repeat(self, test: Callable[[], Value], body: Callable[[], object], likely: Path | None = None) -> None:
        """Write a loop. The body is written again until the state that it carries stops growing."""
        writer, span, entry = self.writer, self.writer.span, self.path
        head = Join(writer, entry, (entry, Region()), (likely or entry, Region()))
        for _ in range(MOST_LOOP_PASSES):
            self.path = head.joined.copy()
            self.path.narrow(Status.RUNNING)
            with writer.inside(Region(head.values)) as repeated:
                body()
            writer.span = span
            following = Join(writer, entry, (entry, Region()), (self.path, repeated))
            if following.outline == head.outline:
                break
            head = following
        else:
            raise TransformError((span, "The types of this loop's variables keep changing."))
        keys = list(head.channels)
        with writer.inside(repeated):
            writer.emit(operations.YIELD, following.passed(1, keys))
        first = following.passed(0, keys)
        writer.region.nodes += following.regions[0].nodes
        # Each of the three places where the state appears needs values of its own.
        asked, after = (self._fresh_head(entry, following, keys) for _ in range(2))
        self.path = asked[0]
        with writer.inside(Region(asked[1])) as tested:
            condition = self._test(test)
            writer.span = span
            writer.emit(operations.YIELD, [condition])
        node = writer.emit(operations.LOOP, first, None, [tested, repeated])
        self.path, node.outputs = after
        for output in node.outputs:
            output.node = node

    def _fresh_head(self, entry: Path, head: Join, keys: list[object]) -> tuple[Path, list[Value]]:
        end = head.paths.get(1) or Path(entry.memory, statuses=frozenset())
        join = Join(self.writer, entry, (entry, Region()), (end, Region()))
        return join.joined, [join.channels[key][0] for key in keys]

    def _test(self, test: Callable[[], Value]) -> Value:
        if self.path.statuses == {Status.RUNNING}:
            return test()

        def running() -> None:
            self.path.slots[BOOL] = test()

        self.path.slots[BOOL] = constant(False)
        self.if_running(running)
        return self.path.slots.pop(BOOL)
