"""Functions and modules of machine code, with structured control flow.

A draft takes time for each instruction, so a function does not write again what every path has already computed.
"""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from graphmagic.machine.registers import FLAG, I64, POINTER, Kind, Operand, Register

T = TypeVar("T")
_Known = dict[Hashable, tuple[int, Any]]  # Each with the time at which it was learnt, the oldest first.

_METADATA = """
!0 = !{!"branch_weights", i32 1, i32 100000}
"""


@dataclass(frozen=True)
class Code:
    text: str
    imports: list[str]
    exports: list[str]


class Module:
    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self.declarations: dict[str, str] = {}
        self._names_by_body: dict[str, str] = {}
        self.shared_size = 0  # Of all the functions that were offered to `share`.

    def function(
        self, name: str, result: Kind | None, parameters: Sequence[Kind], *, exported: bool = False, hints: str = ""
    ) -> "Function":
        self.functions[name] = Function(self, name, result, parameters, exported, hints)
        return self.functions[name]

    def share(self, function: "Function") -> str:
        """Return the name of a finished function, or that of an earlier one with the same body, which replaces it."""
        self.shared_size += function.size
        body = str(function).replace(f'@"{function.name}"', "")
        name = self._names_by_body.setdefault(body, function.name)
        if name != function.name:
            del self.functions[function.name]
        return name

    def finish(self) -> Code:
        declared = {name: text for name, text in self.declarations.items() if name not in self.functions}
        copies = [name for name, function in self.functions.items() if function.is_copy]
        text = "\n".join([*declared.values(), *map(str, self.functions.values()), _METADATA])
        exports = [name for name, function in self.functions.items() if function.exported and not function.is_copy]
        return Code(text, [name for name in [*declared, *copies] if not name.startswith("llvm.")], exports)


class Slot:
    """A mutable machine variable. LLVM turns it into SSA values.

    A draft passes a register to a later block through the stack, which would lengthen a loop's chain of dependent
    steps. So each block loads the slot again, unless it `is_steady`.
    """

    def __init__(
        self,
        function: "Function",
        kind: Kind,
        initial: Operand | None = None,
        lanes: int = 1,
        *,
        is_steady: bool = False,
    ) -> None:
        self.function, self.kind, self.lanes, self.is_steady = function, kind, lanes, is_steady
        self.address = function.reserve(kind.spelt(lanes), 64 if lanes > 1 else 8)
        if initial is not None:
            self.set(initial)

    def get(self) -> Register:
        return self.function.once(self._key(), self._load)

    def _key(self) -> Hashable:
        return self if self.is_steady else (self, self.function.block)

    def _load(self) -> Register:
        return self.function.compute(self.kind, f"load {self.kind.spelt(self.lanes)}, {self.address.typed}", self.lanes)

    def set(self, value: Operand) -> None:
        register = value if isinstance(value, Register) else self.function.constant(self.kind, value)
        self.function.emit(f"store {register.spread(self.lanes).typed}, {self.address.typed}")
        # A constant is not passed on: its reader would be lowered for more than its type says.
        is_as_loaded = register.kind is self.kind and register.lanes == self.lanes and register.text[0] == "%"
        self.function.learn(self._key(), register if is_as_loaded else None)


class _Detour:
    """Not a generator, because a kernel takes one for each of its operands."""

    def __init__(self, function: "Function", point: tuple[list[str], bool, _Known]) -> None:
        self.function, self.point = function, point

    def __enter__(self) -> None:
        function, other = self.function, self.point
        self.point = function._lines, function.is_open, function._known
        function._lines, function.is_open, function._known = other

    def __exit__(self, *_: object) -> None:
        self.__enter__()


class Function:
    def __init__(
        self, module: Module, name: str, result: Kind | None, parameters: Sequence[Kind], exported: bool, hints: str
    ) -> None:
        self.module, self.name, self.result, self.exported = module, name, result, exported
        self.parameters = [Register(self, kind, f"%p{index}") for index, kind in enumerate(parameters)]
        self.compares_quietly = False  # Ordering a NaN would set the processor's flag for an invalid operation.
        self.hints = hints
        self.is_copy = False  # Of a function that is compiled elsewhere. It is only there to be inlined.
        self._header = (
            f'{result.llvm if result else "void"} @"{name}"'
            f"({', '.join(parameter.typed for parameter in self.parameters)}) nounwind"
        )
        self.symbols: set[str] = set()  # Those that it calls. A writer may strike out those of a rare path.
        self._reserved: list[str] = []
        self._lines: list[str] = []
        self._stretches = [self._reserved, self._lines]
        self._names = self._large_bytes = 0
        self._integers: dict[tuple[Kind, float], Register] = {}
        self.null = self.constant(POINTER, 0)
        self.block, self.is_open = "", True
        self._known: _Known = {}  # What holds on every path to the current point.
        self._known_at: dict[int, _Known] = {}  # For each bookmark.
        self._first_jumps: dict[str, int] = {}

    def __str__(self) -> str:
        ending = ["unreachable"] if self.is_open else []
        linkage = "available_externally " if self.is_copy else "" if self.exported else "internal "
        return "\n".join(
            [f"define {linkage}{self._header} {self.hints} {{", *itertools.chain(*self._stretches), *ending, "}"]
        )

    @property
    def size(self) -> int:
        """About the number of instructions."""
        return self._names

    @property
    def frame_bytes(self) -> int:
        """The most stack that it can take: its buffers, and room to spill every value."""
        return 8 * self._names + self._large_bytes

    def emit(self, instruction: str) -> None:
        if not self.is_open:  # Code after a jump is unreachable, but still needs a block.
            self.place(self.label())
        self._lines.append(instruction)

    def compute(self, kind: Kind, instruction: str, lanes: int = 1) -> Register:
        self._names += 1
        name = f"%v{self._names}"
        if lanes > 1:
            self._large_bytes += lanes * (kind.bits + 7 >> 3)
        if not self.is_open:
            self.place(self.label())
        self._lines.append(f"{name} = {instruction}")
        return Register(self, kind, name, None, lanes)

    def derive(self, kind: Kind, instruction: str, lanes: int = 1) -> Register:
        """As `compute`, for an instruction that reads no memory and sets no flags, and so need not be repeated."""
        if (known := self._known.get(instruction)) and known[1].kind is kind:
            return known[1]
        register = self.compute(kind, instruction, lanes)
        if not known:
            self._known[instruction] = self._names, register
        return register

    def once(self, key: Hashable, write: Callable[[], T]) -> T:
        """Return what `write` gives, or what it gave for this key at a point that every path to here has passed."""
        if known := self._known.get(key):
            return known[1]
        self.learn(key, result := write())
        return result

    def learn(self, key: Hashable, value: object) -> None:
        """Set what `once` finds from here on. None is nothing."""
        self._known.pop(key, None)
        if value is not None:
            self._known[key] = self._names, value

    def constant(self, kind: Kind, value: float) -> Register:
        if (register := self._integers.get((kind, value))) is not None:
            return register
        if kind.family in "fp":
            return Register(self, kind, kind.literal(value))
        lowest = kind.lowest
        wrapped = (int(value) - lowest) % (1 << kind.bits) + lowest
        register = self._integers[kind, value] = Register(self, kind, kind.literal(wrapped), wrapped)
        return register

    def word(self, value: Operand) -> Register:
        return value if isinstance(value, Register) else self.constant(I64, value)

    def flag(self, value: bool) -> Register:
        return self.constant(FLAG, value)

    def reserve(self, llvm_type: str, alignment: int = 8) -> Register:
        self._names += 1
        self._reserved.append(f"%v{self._names} = alloca {llvm_type}, align {alignment}")
        return Register(self, POINTER, f"%v{self._names}")

    def bookmark(self) -> list[str]:
        """Return this point of the code, to which `at` can later add."""
        if not self.is_open:
            self.place(self.label())
        mark, self._lines = self._lines, []
        self._stretches.append(self._lines)
        return mark

    def at(self, bookmark: list[str]) -> AbstractContextManager[None]:
        """Write straight-line code at an earlier point."""
        return _Detour(self, (bookmark, True, self._known_at.setdefault(id(bookmark), {})))

    def on_entry(self) -> AbstractContextManager[None]:
        return self.at(self._reserved)

    def buffer(self, size: int, alignment: int = 16) -> Register:
        """Return the address of `size` bytes on the stack."""
        self._large_bytes += size + alignment
        return self.reserve(f"[{max(size, 8)} x i8]", alignment)

    def resize(self, buffer: Register, size: int) -> None:
        """Set the size of a buffer that was reserved before that was known."""
        self._large_bytes += size
        line = next(index for index, text in enumerate(self._reserved) if text.startswith(f"{buffer.text} = "))
        self._reserved[line] = f"{buffer.text} = alloca [{max(size, 8)} x i8], align 16"

    def pack(self, registers: Sequence[Operand]) -> Register:
        """Put values on the stack, a word for each, and return their address."""
        address = self.buffer(8 * len(registers))
        for index, register in enumerate(registers):
            address.field(index).store(self.word(register))
        return address

    def escape(self, register: Register) -> None:
        """Make LLVM compute a value that nothing reads."""
        self.emit(f"store volatile {register.typed}, {self.buffer(8 * register.lanes).typed}, align 8")

    def address_of(self, symbol: str) -> Register:
        if symbol not in self.module.functions:
            self.module.declarations.setdefault(symbol, f'@"{symbol}" = external global i8')
        return Register(self, POINTER, f'@"{symbol}"')

    def call(
        self, callee: str | Register, result: Kind | None, *arguments: Operand, hints: str = "", lanes: int = 1
    ) -> Register:
        """Call a symbol or a pointer. The register of a call without a result is not usable."""
        registers = [self.word(argument) for argument in arguments]
        returned = result.spelt(lanes) if result else "void"
        self.symbols.update([callee] if isinstance(callee, str) else [])
        if isinstance(callee, str) and callee not in self.module.declarations:
            kinds = ", ".join(register.llvm for register in registers)
            self.module.declarations[callee] = f'declare {returned} @"{callee}"({kinds}) nounwind {hints}'
        target = f'@"{callee}"' if isinstance(callee, str) else callee.text
        instruction = f"call {returned} {target}({', '.join(register.typed for register in registers)})"
        if result:
            return self.compute(result, instruction, lanes)
        self.emit(instruction)
        return self.null

    def label(self) -> str:
        self._names += 1
        return f"b{self._names}"

    def place(self, label: str) -> None:
        """Start a block. The code before it falls through.

        What was learnt before the first jump to it, and has held since, holds on every path into it. So later code
        may only jump back to a block that nothing earlier reaches, or to the head of a `loop`.
        """
        self.jump(label)
        self._lines.append(label + ":")
        self.block, self.is_open = label, True
        known, first_jump = self._known, self._first_jumps.get(label, 0)
        while known and known[next(reversed(known))][0] >= first_jump:
            known.popitem()

    def place_after_detour(self, label: str) -> None:
        """Start a block to which only the target of the last jump leads. That is written later."""
        self._first_jumps[label] = self._names
        self.place(label)

    def _terminate(self, instruction: str, *targets: str) -> None:
        if self.is_open:
            self._lines.append(instruction)
            self.is_open = False
            self._names += 1
            for label in targets:
                self._first_jumps.setdefault(label, self._names)

    def unreachable(self) -> None:
        self._terminate("unreachable")

    def jump(self, label: str) -> None:
        self._terminate(f"br label %{label}", label)

    def branch(self, condition: Register, taken: str, otherwise: str, *, rarely: bool = False) -> None:
        weights = ", !prof !0" if rarely else ""
        self._terminate(f"br {condition.typed}, label %{taken}, label %{otherwise}{weights}", taken, otherwise)

    def jump_if(self, condition: Register, label: str, *, rarely: bool = False) -> None:
        if condition.known != 0 and (is_false := ("false", condition.text)) not in self._known:
            following = self.label()
            self.branch(condition, label, following, rarely=rarely)
            self.place(following)
            self.learn(is_false, True if condition.known is None else None)

    def jump_around(self, label: str, after: str, write: Callable[[], object]) -> None:
        """Write a rare block that earlier code jumps to, and that does not come back. What is known stays so."""
        known = dict(self._known)
        self.jump(after)
        self.place(label)
        write()
        self.unreachable()
        self.place(after)
        self._known.clear()
        self._known.update(known)

    def switch(self, value: Register, labels: dict[int, str], default: str) -> None:
        cases = " ".join(f"{value.kind.llvm} {number}, label %{label}" for number, label in labels.items())
        self._terminate(f"switch {value.typed}, label %{default} [{cases}]", default, *labels.values())

    def finish(self, value: Operand | None = None) -> None:
        if isinstance(value, int | float) and self.result:
            value = self.constant(self.result, value)
        self._terminate(f"ret {value.typed}" if isinstance(value, Register) else "ret void")

    @contextmanager
    def when(self, condition: Register, *, rarely: bool = False) -> Iterator[None]:
        inside, after = self.label(), self.label()
        self.branch(condition, inside, after, rarely=rarely)
        self.place(inside)
        yield
        self.place(after)

    @contextmanager
    def loop(self) -> Iterator[str]:
        """Repeat the body until it jumps to the label that this yields."""
        head, after = self.label(), self.label()
        self.place(head)
        self._known.clear()  # The body may set any slot, and may be entered in its middle.
        yield after
        self.jump(head)
        self.place(after)

    @contextmanager
    def count(self, start: Operand, stop: Operand, step: int = 1) -> Iterator[Register]:
        counter = Slot(self, I64, start)
        with self.loop() as done:
            index = counter.get()
            self.jump_if(index >= stop, done)
            yield index
            counter.set(index.binary("add nsw", step))
