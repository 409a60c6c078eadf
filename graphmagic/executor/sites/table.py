"""The sites of one cell or function, numbered as its instrumented code names them."""

import ast
import functools
from collections.abc import Callable, Hashable

from graphmagic.executor.instrumenting import fragments
from graphmagic.executor.instrumenting.instrumenter import as_statement
from graphmagic.executor.program import Program
from graphmagic.executor.sites.calls import CallSite
from graphmagic.executor.sites.comprehensions import ComprehensionSite
from graphmagic.executor.sites.loops import LoopSite
from graphmagic.executor.sites.recursions import RecursionSite
from graphmagic.executor.sites.statements import StatementSite, fusible_run
from graphmagic.frontend.source.comprehensions import Comprehension
from graphmagic.ir.activations import Definition
from graphmagic.ir.locks import cached_property
from graphmagic.ir.spans import Source

Site = StatementSite | LoopSite | ComprehensionSite


class SitedProgram(Program):
    def __init__(self, source: Source, frame_name: str, definition: Definition | None = None) -> None:
        super().__init__(source, frame_name, definition)
        self.sites: list[Site] = []
        self._numbers: dict[Hashable, int] = {}

    def _number(self, key: Hashable, make: Callable[[], Site]) -> int:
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

    def comprehension_site(self, owner: ast.stmt, comprehension: Comprehension) -> int:
        return self._number(comprehension.generators[0].target, lambda: ComprehensionSite(owner, comprehension))

    def _is_body(self, block: list[ast.stmt]) -> bool:
        return self.definition is not None and block is self.definition.body

    @cached_property
    def calls(self) -> CallSite:
        return CallSite(self)

    @cached_property
    def recursion(self) -> RecursionSite:
        return RecursionSite(self.calls)


@functools.lru_cache(maxsize=512)
def program_of(definition: Definition) -> SitedProgram:
    return SitedProgram(definition.source, fragments.FRAME, definition)
