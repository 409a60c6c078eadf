"""Paths from a call's arguments to whatever its graph read, and the quick test that all of that still holds."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from graphmagic.ir.observed import is_same_number
from graphmagic.ir.places import MISSING, cell_contents

Move = Literal["root", "held", "item", "field", "entry", "applied"]

_MOVES: dict[str, tuple[str, Callable[[Any, Any], object]]] = {
    "held": ("{key}", lambda parent, key: key),
    "item": ("{parent}[{key}]", operator.getitem),
    "field": ("{parent}.{name}", getattr),
    "entry": ("{parent}.get({key}, MISSING)", lambda parent, key: parent.get(key, MISSING)),
    "applied": ("{key}({parent})", lambda parent, key: key(parent)),
}


class Path:
    """How to reach an object from the tuple of a call's roots, without running the user's code.

    There is one Path for each way, so paths compare by identity. A "field" is never named by the user.
    """

    __slots__ = ("_children", "key", "parent", "step")

    def __init__(self, parent: "Path | None" = None, step: Move = "root", key: Any = None) -> None:
        self.parent, self.step, self.key = parent, step, key
        self._children: dict[Any, Path] = {}

    def then(self, step: Move, key: Any) -> "Path":
        identity = step, id(key) if step == "held" else key
        if identity not in self._children:
            self._children[identity] = Path(self, step, key)
        return self._children[identity]

    def attribute(self, name: str) -> "Path":
        return self.then("field", "__dict__").then("entry", name)

    def closure_cell(self, index: int) -> "Path":
        return self.then("field", "__closure__").then("item", index).then("applied", cell_contents)

    def read(self, roots: tuple[Any, ...]) -> Any:
        return roots if self.parent is None else _MOVES[self.step][1](self.parent.read(roots), self.key)

    def lineage(self) -> list["Path"]:
        return [*self.parent.lineage(), self] if self.parent else []

    def moved(self, homes: dict["Path", "Path"]) -> "Path":
        """Return the same way from another start. `homes` maps the old starts to the new, and remembers results."""
        if self not in homes:
            assert self.parent
            homes[self] = self.parent.moved(homes).then(self.step, self.key)
        return homes[self]


Test = Literal["is", "class", "equals", "same_number", "alias", "array", "sizes"]

_FAILS = {
    "is": "{value} is not {expected}",
    "alias": "{value} is not {expected}",
    "class": "type({value}) is not {expected}",
    "equals": "type({value}) is not type({expected}) or {value} != {expected}",
    "same_number": "{value} is not {expected} and not is_same_number({value}, {expected})",
    "array": "{value}.dtype is not {expected} and {value}.dtype != {expected}",
    "sizes": "{value}.shape != {expected}",
}


@dataclass(frozen=True)
class Guard:
    path: Path
    test: Test
    expected: Any


def compile_entry(
    guards: Sequence[Guard], inputs: Sequence[Path], distinct: Sequence[Path] = ()
) -> Callable[[tuple[Any, ...]], tuple[object, ...] | int]:
    """Return a function of the roots that gives the graph's inputs, or the index of the first guard that fails."""
    namespace: dict[str, Any] = {"MISSING": MISSING, "is_same_number": is_same_number}
    names: dict[Path, str] = {}
    lines = ["def enter(roots):"]

    def known(value: Any) -> str:
        name = f"k{len(namespace)}"
        namespace[name] = value
        return name

    def reach(path: Path) -> str:
        if path.parent is None:
            return "roots"
        if path not in names:
            code = _MOVES[path.step][0].format(
                parent=reach(path.parent), key=known(path.key), name=path.key if path.step == "field" else ""
            )
            names[path] = f"v{len(names)}"
            lines.append(f"    {names[path]} = {code}")
        return names[path]

    for index, guard in enumerate(guards):
        expected = reach(guard.expected) if guard.test == "alias" else known(guard.expected)
        lines.append(f"    if {_FAILS[guard.test].format(value=reach(guard.path), expected=expected)}: return {index}")
    if len(distinct) > 1:
        identities = ", ".join(f"id({reach(path)})" for path in distinct)
        lines.append(f"    if len({{{identities}}}) < {len(distinct)}: return -1")
    results = "".join(f"{reach(path)}, " for path in inputs)
    exec(compile("\n".join([*lines, f"    return ({results})"]), "<guards>", "exec"), namespace)
    return namespace["enter"]
