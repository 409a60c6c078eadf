"""What is kept about one cell or one function from run to run: the types that it saw, and its compiled fragments."""

import abc
import ast
from collections.abc import Collection, Hashable
from types import CodeType

from graphmagic.executor.instrumenting import fragments, unbound
from graphmagic.executor.instrumenting.claims import claim_of
from graphmagic.executor.instrumenting.instrumenter import Instrumenter
from graphmagic.frontend.source.comprehensions import Comprehension, unconsumed_generators
from graphmagic.frontend.source.definitions import FUTURE_FLAGS, in_file
from graphmagic.frontend.source.syntax import NEW_SCOPES, as_update, assigned_names, walk_scope
from graphmagic.ir.activations import Definition
from graphmagic.ir.islands import profile_of
from graphmagic.ir.locks import COMPILING, cached_property
from graphmagic.ir.spans import Source


def _has_text(statement: ast.AST) -> bool:
    return any(isinstance(each, ast.Constant) and type(each.value) is str for each in ast.walk(statement))


class Program(abc.ABC):
    def __init__(self, source: Source, frame_name: str, definition: Definition | None = None) -> None:
        self.source, self.frame_name, self.definition = source, frame_name, definition
        self.function_name = definition.name if definition else None
        self.variable_names = fragments.variable_names(definition) if definition else []
        self.profile = profile_of(source)
        self.flags, self.code_name = 0, "<module>"
        self.fragments: dict[Hashable, CodeType] = {}
        self.names_under_handlers: dict[Hashable, dict[str, bool]] = {}

    def instrumenter(self) -> Instrumenter:
        code = self.definition.code if self.definition else None
        first = code.co_varnames[0] if code and code.co_argcount and "__class__" in code.co_freevars else None
        return Instrumenter(
            self, self.frame_name, in_function=code is not None, first_argument=first, texts=self._texts
        )

    @cached_property
    def _texts(self) -> set[str]:
        """The local variables that are given a piece of text, and then appended to."""
        if self.definition is None:
            return set()
        nodes = list(walk_scope(self.definition.body))
        statements = (each for each in nodes if isinstance(each, ast.Assign | ast.AnnAssign | ast.AugAssign))
        given, appended = assigned_names(filter(_has_text, statements)), assigned_names(filter(as_update, nodes))
        return {*given} & {*appended} & set(self.definition.code.co_varnames)

    @abc.abstractmethod
    def statement_site(self, block: list[ast.stmt], index: int) -> int: ...

    @abc.abstractmethod
    def expression_site(self, owner: ast.stmt, expression: ast.expr) -> int: ...

    @abc.abstractmethod
    def loop_site(self, loop: ast.For | ast.While) -> int: ...

    @abc.abstractmethod
    def comprehension_site(self, owner: ast.stmt, comprehension: Comprehension) -> int: ...

    def has_claim(self, statement: ast.stmt) -> bool:
        return claim_of(self.source, statement) is not None

    @cached_property
    def dead_after_return(self) -> frozenset[str]:
        """The locals that no closure can read once the function has returned."""
        if self.definition is None or any(isinstance(node, NEW_SCOPES) for node in walk_scope(self.definition.body)):
            return frozenset()
        has_generators = bool(unconsumed_generators(self.definition.body))
        return self.definition.local_names - set(self.definition.code.co_cellvars if has_generators else ())

    def compile_fragment(
        self, key: Hashable, statements: list[ast.stmt], is_watched: bool, checked_names: Collection[str] = ()
    ) -> CodeType:
        with COMPILING:
            instrumenter = self.instrumenter()
            if self.definition:
                self.names_under_handlers[key] = unbound.names_under_handlers(statements, self.definition.local_names)
            try:
                body = instrumenter.block(statements) if is_watched else instrumenter.plain(statements)
                code = self._compile(body, checked_names)
            except SyntaxError:  # Instrumented, its blocks are nested more deeply than Python allows.
                code = self._compile(instrumenter.plain(statements), checked_names)
            self.fragments[key] = code
            return code

    def _compile(self, statements: list[ast.stmt], checked_names: Collection[str]) -> CodeType:
        instrumenter = self.instrumenter()
        statements = unbound.with_checked_names(instrumenter, statements, checked_names)
        body = fragments.fragment_body(instrumenter, instrumenter.guarded(statements))
        if self.definition:
            return fragments.compile_function_fragment(body, self.definition)
        return fragments.compile_cell_fragment(body, self.source.filename, self.flags)

    def relocate(self, running: CodeType) -> None:
        """IPython may give a cell a new file name each time that it runs, and some versions rename its code."""
        if (flags := running.co_flags & FUTURE_FLAGS) != self.flags:
            self.fragments.clear()
        self.source.filename, self.flags, self.code_name = running.co_filename, flags, running.co_name

    def fragment(self, key: Hashable) -> CodeType | None:
        code = self.fragments.get(key)
        if code and code.co_filename != self.source.filename and not self.definition:
            code = self.fragments[key] = in_file(code, self.source.filename)
        return code

    @cached_property
    def twin(self) -> CodeType:
        assert self.definition
        with COMPILING:
            return fragments.compile_twin(self.instrumenter().block(self.definition.body), self.definition)
