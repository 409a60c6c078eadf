"""Keeps the graphs of one function, finds the one whose guards hold, and builds another when none does."""

import collections
import functools
import linecache
from collections.abc import Callable
from time import perf_counter
from typing import Any

from graphmagic.executor.execution import Execution, running_execution
from graphmagic.executor.failures import explain_failure
from graphmagic.executor.options import FallbackError
from graphmagic.executor.python_backend.running import GraphRunner
from graphmagic.executor.trace import Step, latest
from graphmagic.frontend.partial_eval.builder import FunctionBuilder, specialise
from graphmagic.frontend.partial_eval.guards import Path, compile_entry
from graphmagic.frontend.partial_eval.hoisting import forget_hoisted
from graphmagic.frontend.partial_eval.specialisation import Piece, Request, Specialisation
from graphmagic.frontend.partial_eval.wrapping import boxer_for
from graphmagic.frontend.source.annotations import AnnotationError
from graphmagic.ir import reasons
from graphmagic.ir.locks import COMPILING, cached_property
from graphmagic.ir.reasons import Fallback, Unsupported
from graphmagic.ir.spans import NOWHERE, Source, Span
from graphmagic.tensors.context import JitConfig, settings
from graphmagic.tensors.intrinsics import GraphOnly
from graphmagic.tensors.rules.extension import TENSORS
from graphmagic.tensors.rules.subgraphs import Rejected
from graphmagic.tensors.signatures import EVERY_AXIS, DynamicAxes
from graphmagic.transforms.value_form.errors import TransformError

MOST_VERSIONS = 64
CHANGES_TO_VARY = 2  # A number or a size that has changed this often becomes an input of the graph.
_VARIABLE_TESTS = ("same_number", "sizes")
# Under strict, an error is raised when it is reached, and only the first cause of a fallback is refused.
_NOT_REFUSED = (reasons.WOULD_RAISE, reasons.UNBOUND_NAME, reasons.AFTER_FALLBACK)


def varying_paths(start: Path, axes: DynamicAxes) -> dict[Path, frozenset[int]]:
    """The first root is what is called, so the arguments follow it."""
    return {start.then("item", 1 + index): each for index, each in enumerate(axes) if each}


class Version:
    def __init__(self, built: Specialisation, is_part: bool) -> None:
        self.built, self.enter, self.box = built, built.enter, boxer_for(built.result)
        self.runner = GraphRunner(built.graph, journal=built.journal, is_part=is_part)
        refused = (each for each in built.fallbacks if not each.reason.allowed and each.reason not in _NOT_REFUSED)
        self.refused = next(refused, None)

    @cached_property
    def structure(self) -> Callable[[tuple[Any, ...]], Any]:
        return compile_entry([guard for guard in self.built.guards if guard.test not in _VARIABLE_TESTS], ())


class Compiler:
    """The roots of a run are what is called and its arguments, or for a piece, its function and its variables."""

    def __init__(
        self, config: JitConfig, keywords: tuple[str, ...] = (), axes: DynamicAxes = (), piece: Piece | None = None
    ) -> None:
        self.config, self.keywords, self.piece = config, keywords, piece
        self.versions: list[Version] = []
        self.start, self.hoists = Path(), False
        self.declared = varying_paths(self.start, axes)
        self.varying: dict[Path, frozenset[int]] = {}
        self.changes: collections.Counter[Path] = collections.Counter()

    def __call__(self, *roots: object) -> Any:
        __tracebackhide__ = True
        return self.run(roots, False)

    def run(self, roots: tuple[object, ...], is_explained: bool) -> Any:
        __tracebackhide__ = True
        for version in self.versions:
            if type(inputs := version.enter(roots)) is tuple:
                break
        else:
            compiled = self._compile(roots)
            if isinstance(compiled, Unsupported):
                return self._run_in_python(roots, compiled)
            version, inputs = compiled, compiled.enter(roots)
            assert type(inputs) is tuple, "a graph does not fit the call that it was built for"
        if self.hoists:
            forget_hoisted()
        if version.refused and self.config.is_strict():
            raise FallbackError(version.refused)
        if is_explained:
            version.runner.watch_next_call()
        result = version.runner.run(inputs, self.config.jit_level or settings["jit_level"])
        return version.box(result) if version.box else result

    def _compile(self, roots: tuple[object, ...]) -> Version | Unsupported:
        __tracebackhide__ = True
        started = perf_counter()
        with COMPILING:
            self._note_changes(roots)
            try:
                version = Version(self._build(roots), is_part=self.piece is not None)
            except (Rejected, AnnotationError) as error:
                raise getattr(error, "error", error).with_traceback(None) from None
            except Exception as error:
                if self.piece or isinstance(roots[0], GraphOnly):  # Python has no other way to run these.
                    if isinstance(error, Unsupported):
                        raise TransformError((NOWHERE, str(error))) from None
                    raise
                return explain_failure(error)
            self.hoists |= version.built.hoists
            self.versions = [version, *self.versions[: MOST_VERSIONS - 1]]
        version.runner.compile_seconds = perf_counter() - started
        return version

    def _build(self, roots: tuple[object, ...]) -> Specialisation:
        def build(builder: FunctionBuilder) -> Specialisation:
            return builder.build_piece(self.piece) if self.piece else builder.build_call(self.keywords)

        def attempt(varying: dict[Path, frozenset[int]]) -> Specialisation:
            resume = functools.partial(Compiler, self.config, (), ())
            request = Request(
                roots, self.start, varying | self.declared, is_strict=self.config.is_strict, resume=resume
            )
            return specialise(request, TENSORS, build)

        try:
            built = attempt(self.varying)
            if not self.varying or len(built.fallbacks) <= len(self.versions[0].built.fallbacks):
                return built
        except Rejected:
            if not self.varying:
                raise
        return attempt({})  # Letting values vary must not cost the graph anything.

    def _note_changes(self, roots: tuple[Any, ...]) -> None:
        """Find the numbers and sizes in which a call differs from the latest graph of the same structure."""
        built = next((each.built for each in self.versions if type(each.structure(roots)) is tuple), None)
        if built is None:
            return
        sources = {each.data: each.source for each in built.inputs}
        for guard in built.guards:
            if guard.test not in _VARIABLE_TESTS or type(guard.expected) is bool:
                continue
            value, axes = guard.path.read(roots), frozenset[int]()
            if guard.test == "sizes":
                pairs = zip(value.shape, guard.expected, strict=False)
                axes = frozenset(axis for axis, (new, old) in enumerate(pairs) if new != old)
            if axes or (
                guard.test == "same_number" and type(value) is type(guard.expected) and value != guard.expected
            ):
                path = sources.get(guard.path, guard.path)
                self.changes[path] += 1
                if self.changes[path] >= CHANGES_TO_VARY:
                    self.varying[path] = axes if self.changes[path] == CHANGES_TO_VARY else EVERY_AXIS

    def _run_in_python(self, roots: tuple[Any, ...], problem: Unsupported) -> Any:
        __tracebackhide__ = True
        callee, *values = roots
        code = getattr(getattr(callee, "construct", callee), "__code__", None)
        source = Source(code.co_filename, linecache.getlines(code.co_filename)) if code else NOWHERE.source
        line = code.co_firstlineno if code else 0
        span = Span(source, line, 0, line, len(source.line(line).encode()))
        fallback: Fallback = problem.at(span)
        if problem.reason not in _NOT_REFUSED and self.config.is_strict():
            raise FallbackError(fallback)
        outer = running_execution()
        execution = outer or Execution(source, self.config.jit_level or settings["jit_level"])
        step = execution.trace.steps.setdefault(
            span, Step(span, code and code.co_name, ran={"python"}, fallbacks={span: fallback})
        )
        count = len(values) - len(self.keywords)
        if outer is None:
            execution.make_current(step)
        try:
            return callee(*values[:count], **dict(zip(self.keywords, values[count:], strict=True)))
        finally:
            if outer is None:
                latest.trace = execution.finish()
