"""Functions and modules of machine code, with structured control flow."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from graphmagic.machine.registers import FLAG, I64, POINTER, Kind, Operand, Register

_METADATA = """
!0 = !{!"branch_weights", i32 1, i32 100000}
!1 = distinct !{}
!2 = !{!"llvm.loop.parallel_accesses", !1}
!3 = !{!"llvm.loop.unroll.disable"}
!4 = !{!"llvm.loop.vectorize.enable", i1 false}
!5 = !{!"llvm.loop.interleave.count", i32 1}
"""
_FIRST_LOOP_NOTE = 6
_LOOP_NOTE = re.compile(r"!llvm.loop !\d+")


@dataclass(frozen=True)
class Code:
    text: str
    imports: list[str]
    exports: list[str]


class Module:
    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self.declarations: dict[str, str] = {}
        self.loop_notes: list[str] = []
        self._names_by_body: dict[str, str] = {}

    def function(
        self, name: str, result: Kind | None, parameters: Sequence[Kind], *, exported: bool = False, hints: str = ""
    ) -> "Function":
        self.functions[name] = Function(self, name, result, parameters, exported, hints)
        return self.functions[name]

    def share(self, function: "Function") -> str:
        """Return the name of a finished function, or that of an earlier one with the same body, which replaces it."""
        body = _LOOP_NOTE.sub("", str(function).replace(f'@"{function.name}"', ""))
        name = self._names_by_body.setdefault(body, function.name)
        if name != function.name:
            del self.functions[function.name]
        return name

    def loop_note(self, properties: str) -> str:
        name = f"!{_FIRST_LOOP_NOTE + len(self.loop_notes)}"
        self.loop_notes.append(f"{name} = distinct !{{{name}, {properties}}}")
        return f", !llvm.loop {name}"

    def finish(self) -> Code:
        declared = {name: text for name, text in self.declarations.items() if name not in self.functions}
        text = "\n".join([*declared.values(), *map(str, self.functions.values()), _METADATA, *self.loop_notes])
        exports = [name for name, function in self.functions.items() if function.exported]
        return Code(text, [name for name in declared if not name.startswith("llvm.")], exports)


class Slot:
    """A mutable machine variable. LLVM turns it into SSA values."""

    def __init__(self, function: "Function", kind: Kind, initial: Operand | None = None) -> None:
        self.function, self.kind = function, kind
        self.address = function.reserve(kind.llvm)
        if initial is not None:
            self.set(initial)

    def get(self) -> Register:
        return self.function.compute(self.kind, f"load {self.kind.llvm}, {self.address.typed}")

    def set(self, value: Operand) -> None:
        register = value if isinstance(value, Register) else self.function.constant(self.kind, value)
        self.function.emit(f"store {register.typed}, {self.address.typed}")


class Function:
    def __init__(
        self, module: Module, name: str, result: Kind | None, parameters: Sequence[Kind], exported: bool, hints: str
    ) -> None:
        self.module, self.name, self.result, self.exported = module, name, result, exported
        self.parameters = [Register(self, kind, f"%p{index}") for index, kind in enumerate(parameters)]
        self.access_note = ""
        self.compares_quietly = False  # Ordering a NaN would set the processor's flag for an invalid operation.
        self.hints = hints
        self._header = (
            f'define {"" if exported else "internal "}{result.llvm if result else "void"} @"{name}"'
            f"({', '.join(parameter.typed for parameter in self.parameters)}) nounwind"
        )
        self.symbols: set[str] = set()  # Those that it calls.
        self._reserved: list[str] = []
        self._lines: list[str] = []
        self._names = 0
        self.is_open = True

    def __str__(self) -> str:
        ending = ["unreachable"] if self.is_open else []
        return "\n".join([f"{self._header} {self.hints} {{", *self._reserved, *self._lines, *ending, "}"])

    def emit(self, instruction: str) -> None:
        if not self.is_open:  # Code after a jump is unreachable, but still needs a block.
            self.place(self.label())
        self._lines.append(instruction)

    def compute(self, kind: Kind, instruction: str) -> Register:
        self._names += 1
        name = f"%v{self._names}"
        self.emit(f"{name} = {instruction}")
        return Register(self, kind, name)

    def constant(self, kind: Kind, value: float) -> Register:
        if kind.family in "fp":
            return Register(self, kind, kind.literal(value))
        wrapped = (int(value) - kind.lowest) % (1 << kind.bits) + kind.lowest
        return Register(self, kind, kind.literal(wrapped), wrapped)

    def word(self, value: Operand) -> Register:
        return value if isinstance(value, Register) else self.constant(I64, value)

    def flag(self, value: bool) -> Register:
        return self.constant(FLAG, value)

    @property
    def null(self) -> Register:
        return self.constant(POINTER, 0)

    def reserve(self, llvm_type: str, alignment: int = 8) -> Register:
        self._names += 1
        self._reserved.append(f"%v{self._names} = alloca {llvm_type}, align {alignment}")
        return Register(self, POINTER, f"%v{self._names}")

    @contextmanager
    def on_entry(self) -> Iterator[None]:
        """Write straight-line code at the top of the function."""
        saved = self._lines, self.is_open, self.access_note
        self._lines, self.is_open, self.access_note = self._reserved, True, ""
        yield
        self._lines, self.is_open, self.access_note = saved

    def buffer(self, size: int, alignment: int = 16) -> Register:
        """Return the address of `size` bytes on the stack."""
        return self.reserve(f"[{max(size, 8)} x i8]", alignment)

    def resize(self, buffer: Register, size: int) -> None:
        """Set the size of a buffer that was reserved before that was known."""
        line = next(index for index, text in enumerate(self._reserved) if text.startswith(f"{buffer.text} = "))
        self._reserved[line] = f"{buffer.text} = alloca [{max(size, 8)} x i8], align 16"

    def pack(self, registers: Sequence[Operand]) -> Register:
        """Put values on the stack, a word for each, and return their address."""
        address = self.buffer(8 * len(registers))
        for index, register in enumerate(registers):
            (address + 8 * index).store(self.word(register))
        return address

    def escape(self, register: Register) -> None:
        """Make LLVM compute a value that nothing reads."""
        self.emit(f"store volatile {register.typed}, {self.buffer(8).typed}")

    def address_of(self, symbol: str) -> Register:
        if symbol not in self.module.functions:
            self.module.declarations.setdefault(symbol, f'@"{symbol}" = external global i8')
        return Register(self, POINTER, f'@"{symbol}"')

    def call(self, callee: str | Register, result: Kind | None, *arguments: Operand, hints: str = "") -> Register:
        """Call a symbol or a pointer. The register of a call without a result is not usable."""
        registers = [self.word(argument) for argument in arguments]
        returned = result.llvm if result else "void"
        self.symbols.update([callee] if isinstance(callee, str) else [])
        if isinstance(callee, str) and callee not in self.module.declarations:
            kinds = ", ".join(register.kind.llvm for register in registers)
            self.module.declarations[callee] = f'declare {returned} @"{callee}"({kinds}) nounwind {hints}'
        target = f'@"{callee}"' if isinstance(callee, str) else callee.text
        instruction = f"call {returned} {target}({', '.join(register.typed for register in registers)})"
        if result:
            return self.compute(result, instruction)
        self.emit(instruction)
        return self.null

    def label(self) -> str:
        self._names += 1
        return f"b{self._names}"

    def place(self, label: str) -> None:
        """Start a block. The code before it falls through."""
        self.jump(label)
        self._lines.append(label + ":")
        self.is_open = True

    def _terminate(self, instruction: str) -> None:
        if self.is_open:
            self._lines.append(instruction)
            self.is_open = False

    def unreachable(self) -> None:
        self._terminate("unreachable")

    def jump(self, label: str, note: str = "") -> None:
        self._terminate(f"br label %{label}{note}")

    def branch(self, condition: Register, taken: str, otherwise: str, *, rarely: bool = False) -> None:
        self._terminate(f"br {condition.typed}, label %{taken}, label %{otherwise}{', !prof !0' if rarely else ''}")

    def jump_if(self, condition: Register, label: str, *, rarely: bool = False) -> None:
        if condition.known != 0:
            following = self.label()
            self.branch(condition, label, following, rarely=rarely)
            self.place(following)

    def switch(self, value: Register, labels: dict[int, str], default: str) -> None:
        cases = " ".join(f"{value.kind.llvm} {number}, label %{label}" for number, label in labels.items())
        self._terminate(f"switch {value.typed}, label %{default} [{cases}]")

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
    def loop(self, *, independent: bool = False) -> Iterator[str]:
        """Repeat the body until it jumps to the label that this yields.

        Only a loop whose steps touch `independent` memory is vectorised: that needs no checks at run time.
        """
        head, after = self.label(), self.label()
        self.place(head)
        self.access_note = ", !llvm.access.group !1" if independent else ""
        yield after
        self.access_note = ""
        self.jump(head, self.module.loop_note("!2, !3, !5" if independent else "!3, !4, !5"))
        self.place(after)

    @contextmanager
    def count(self, start: Operand, stop: Operand, *, independent: bool = False) -> Iterator[Register]:
        counter = Slot(self, I64, start)
        with self.loop(independent=independent) as done:
            index = counter.get()
            self.jump_if(index >= stop, done)
            yield index
            counter.set(index.binary("add nsw", 1))
