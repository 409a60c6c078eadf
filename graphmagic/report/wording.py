"""The phrases that the text and the HTML have in common."""

import re
from collections.abc import Iterable

from graphmagic.executor.trace import Check, NativeUnit, TypeNote
from graphmagic.report.listing import Line, Listing
from graphmagic.report.timing import Shares

PRODUCT = "graphmagic  "  # In front of the summary, where there is room.
PLACES = {"native": "native", "numpy": "NumPy", "python": "Python"}
NO_GRAPH = "No graph was kept for this run."
ORIGINS = {
    "seen": "known only at run time",
    "annotated": "stated by a @jit.typing comment",
    "inferred": "inferred by the compiler",
}


def duration(seconds: float) -> str:
    """Give two or three digits, in the unit that suits."""
    if seconds < 999.5e-6:
        return f"{seconds * 1e6:.0f} µs"
    amount, unit = (seconds * 1e3, "ms") if seconds < 0.9995 else (seconds, "s")
    return f"{amount:.{int(amount < 9.95)}f} {unit}"


def times(factor: float) -> str:
    """Two digits are all that a measured ratio deserves."""
    return f"{float(f'{factor:.2g}'):,g}\N{MULTIPLICATION SIGN}"


def shortened(text: str, longest: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percentages(shares: Shares) -> dict[str, int]:
    """Round the shares so that they add up to 100, and leave out those that round to nothing."""
    if shares.total <= 0:
        return {}
    exact = {place: 100 * getattr(shares, place) / shares.total for place in PLACES}
    rounded = {place: int(share) for place, share in exact.items()}
    for place in sorted(exact, key=lambda each: rounded[each] - exact[each])[: 100 - sum(rounded.values())]:
        rounded[place] += 1
    return {place: share for place, share in rounded.items() if share}


def summary_line(parts: list[str], width: int) -> str:
    line = " · ".join(parts)
    return PRODUCT + line if len(PRODUCT + line) <= width else line


def kernel_name(unit: NativeUnit) -> str:
    return f"K{unit.number}"


def kernel_names(units: Iterable[NativeUnit]) -> str:
    return " ".join(map(kernel_name, units))


def kernel_kind(unit: NativeUnit) -> str:
    if unit.kernels == 1 and not unit.is_loop:
        return "fused kernel"
    kind = "native loop" if unit.is_loop else "native code"
    return f"{kind} with {count(unit.kernels, 'fused kernel')}" if unit.kernels else kind


def describe_kernel(unit: NativeUnit, place: str) -> str:
    parts = [
        kernel_kind(unit) + place,
        f"{duration(unit.seconds)}{f' over {unit.runs:,} runs' if unit.runs > 1 else ''}",
    ]
    if unit.side_exits:
        parts.append(f"handed back to Python {count(unit.side_exits, 'time')}")
    parts.append(f"compiled in {duration(unit.compile_seconds)}" if unit.compile_seconds else "compiled earlier")
    return ", ".join(parts)


def describe_check(check: Check | None) -> str:
    if check is None:
        return "not checked"
    if check.skipped_because:
        return f"not checked: {check.skipped_because}"
    if check.differing:
        return f"✗ THE BITS DIFFER in {', '.join(check.differing)}"
    both = f"{duration(check.plain_seconds)} plain, {duration(check.native_seconds)} native"
    if min(check.plain_seconds, check.native_seconds) <= 0:
        return f"✓ same bits ({both})"
    ratio = check.plain_seconds / check.native_seconds
    factor = max(ratio, 1 / ratio)
    speed = f"{times(factor)} {'faster' if ratio >= 1 else 'slower'}"
    return f"✓ same bits, {speed} ({both})"


def grouped_types(line: Line) -> list[tuple[str, TypeNote]]:
    """List the names in the order in which they are written, with those of one type together."""
    names: dict[TypeNote, list[str]] = {}
    positions = {name: index for index, name in reversed(list(enumerate(re.findall(r"\w+", line.text))))}
    for name in sorted(line.types, key=lambda each: positions.get(each, len(line.text))):
        names.setdefault(line.types[name], []).append(name)
    return [(", ".join(each), note) for note, each in names.items()]


def origin_mark(note: TypeNote) -> str:
    """An inferred type, which is the usual kind, has no mark."""
    if note.stated:
        return f"not {note.stated}"
    return "" if note.origin == "inferred" else note.origin


def place_of(line: Line, *, seen_from: Line | None = None) -> str:
    """Name a line, and its function if that is not plain."""
    listing = line.listing
    if listing and listing.name and listing.callers and not (seen_from and seen_from.listing is listing):
        return f"line {line.number} of {listing.name}"
    return f"line {line.number}"


def shared_time(line: Line) -> str:
    """Say where the time of a line without its own is counted."""
    holder = line.timed_with
    assert holder
    if holder.listing is line.listing:
        return f"with {holder.number}"
    return f"in {kernel_names(line.units[:1])}" if line.units else "in caller"


def describe_function(function: Listing) -> str:
    """Say how a function ran, after its name."""
    is_inlined = any(
        unit in line.units for caller in function.callers for unit in caller.units for line in function.lines
    )
    numbers = sorted({caller.number for caller in function.callers})
    callers = f" at lines {', '.join(map(str, numbers))}" if len(numbers) > 1 else ""
    seconds = f", {duration(function.seconds)}" if function.seconds else ""
    return f"{'inlined' if is_inlined else 'called'}{callers}{seconds}"


def legend(root: Listing) -> str:
    """Explain the marks on the types that are shown."""
    notes = [note for listing in root.walk() for line in listing.lines for note in line.types.values()]
    origins = {note.origin for note in notes if not note.stated}
    marks = [f"{origin}: {meaning}" for origin, meaning in ORIGINS.items() if origin in origins - {"inferred"}]
    if not marks:
        return "Types are inferred." if origins else ""
    return f"Types are inferred unless marked ({'; '.join(marks)})."
