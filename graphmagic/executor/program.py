"""What is kept about one cell or one function from run to run: its sites, their native code, and its fragments."""

import ast
import functools
from collections.abc import Callable, Collection, Hashable
from types import CodeType

from graphmagic.executor.instrumenting import fragments, unbound
from graphmagic.executor.instrumenting.instrumenter import Instrumenter, as_statement
from graphmagic.executor.sites.annotation_checks import claim_of
from graphmagic.executor.sites.calls import CallSite
from graphmagic.executor.sites.loops import LoopSite
from graphmagic.executor.sites.statements import StatementSite, fusible_run
from graphmagic.frontend.source.definitions import FUTURE_FLAGS, in_file
from graphmagic.frontend.source.syntax import NEW_SCOPES, walk_scope
from graphmagic.ir.activations import Definition
from graphmagic.ir.islands import Profile
from graphmagic.ir.locks import COMPILING, cached_property
from graphmagic.ir.spans import Source


class Program:
    def __init__(self, source: Source, frame_name: str, definition: Definition | None = None) -> None:
        self.source, self.frame_name, self.definition = source, frame_name, definition
        self.function_name = definition.name if definition else None
        self.variable_names = fragments.variable_names(definition) if definition else []
        self.sites: list[StatementSite | LoopSite] = []
        self.profile: Profile = {}
        self.flags, self.code_name = 0, "<module>"
        self._numbers: dict[Hashable, int] = {}
        self.fragments: dict[Hashable, CodeType] = {}
        self.names_under_handlers: dict[Hashable, dict[str, bool]] = {}

    def instrumenter(self) -> Instrumenter:
        code = self.definition.code if self.definition else None
        first = code.co_varnames[0] if code and code.co_argcount and "__class__" in code.co_freevars else None
        return Instrumenter(self, self.frame_name, in_function=code is not None, first_argument=first)

    def _number(self, key: Hashable, make: Callable[[], StatementSite | LoopSite]) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self.sites)
            self.sites.append(make())
        return self._numbers[key]

    def statement_site(self, block: list[ast.stmt], index: int) -> int:
        run = fusible_run(block, index)
        run = run[: next((count for count, each in enumerate(run, 1) if self.has_claim(each)), None)]
        return self._number(tuple(run), lambda: StatementSite(self, run, is_top=self._is_body(block)))

    def expression_site(self, owner: ast.stmt, expression: ast.expr) -> int:
        return self._number(expression, lambda: StatementSite(self, [as_statement(owner, expression)], is_top=False))

    def loop_site(self, loop: ast.For | ast.While) -> int:
        return self._number(loop, lambda: LoopSite(loop))

    def has_claim(self, statement: ast.stmt) -> bool:
        return claim_of(self.source, statement) is not None

    def _is_body(self, block: list[ast.stmt]) -> bool:
        return self.definition is not None and block is self.definition.body

    @cached_property
    def dead_after_return(self) -> frozenset[str]:
        """The locals that no closure can read once the function has returned."""
        if self.definition is None or any(isinstance(node, NEW_SCOPES) for node in walk_scope(self.definition.body)):
            return frozenset()
        return self.definition.local_names - set(self.definition.code.co_cellvars)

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

    @cached_property
    def calls(self) -> CallSite:
        return CallSite(self)


@functools.lru_cache(maxsize=512)
def program_of(definition: Definition) -> Program:
    return Program(definition.source, fragments.FRAME, definition)
