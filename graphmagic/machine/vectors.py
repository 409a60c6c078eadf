"""Loops that take several steps at once, and the loads and stores that fill their lanes.

Vectors are written out here, and not left to LLVM to find, so that even unoptimised code has them. They have one size
on every processor: LLVM splits them into two registers for AVX2, and four for NEON.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from graphmagic.machine.function import Function, Slot
from graphmagic.machine.registers import FLAG, I64, U8, Kind, Number, Register, from_parts, kind_of, parts

VECTOR_BYTES = 64
WIDEST_SHUFFLE = 8  # In elements from one lane to the next. Any further apart are moved one by one.


def lanes_for(dtypes: Sequence[np.dtype]) -> int:
    return VECTOR_BYTES // max(_bytes(kind_of(dtype)) for dtype in dtypes)


def are_close(stride: Register, dtype: np.dtype) -> bool:
    """Say whether elements this far apart can be moved with whole vectors."""
    step, misfit = divmod(stride.known or 0, _bytes(kind_of(dtype)))
    return stride.known is not None and not misfit and abs(step) <= WIDEST_SHUFFLE


def strips(function: Function, count: Register, lanes: int, *, may_repeat: bool) -> Iterator[tuple[Register, int]]:
    """Write a loop over `count` steps. Yield the first step and the number of lanes, for each body that it needs.

    If steps `may_repeat`, the last vector overlaps the one before it, and only a very short loop takes single steps.
    """
    rest = function.word(0)
    if lanes > 1 and (count.known is None or count.known >= lanes):
        rest = (count < lanes).select(0, count) if may_repeat else count & -lanes
        last = count - lanes
        with function.count(0, rest, lanes) as index:
            yield index.smaller(last) if may_repeat else index, lanes
    if (rest < count).known != 0:
        with function.count(rest, count) as index:
            yield index, 1


def widest_strips(function: Function, count: Register, most: int) -> Iterator[tuple[Register, int]]:
    """As `strips` for steps that may repeat, but a short loop takes narrower vectors and not single steps."""
    done = function.label()
    for lanes in (most, most // 2, most // 4, 1) if count.known is None else [_fitting(count.known, most)]:
        with function.when(count >= lanes):
            last = count - lanes
            with function.count(0, count, lanes) as index:
                yield index.smaller(last), lanes
            function.jump(done)
    function.place(done)


def _fitting(count: int, most: int) -> int:
    return min(1 << max(count.bit_length() - 1, 0), most)


def load_lanes(address: Register, stride: Register, dtype: np.dtype, lanes: int) -> Number:
    """Read one number for each lane. Nothing before the first or after the last is touched."""
    kind = kind_of(dtype)
    stored = U8 if kind is FLAG else kind
    offsets = range(0, dtype.itemsize, _bytes(kind))
    return from_parts([_load_part(address + offset, stride, stored, lanes).to(kind) for offset in offsets])


def _load_part(address: Register, stride: Register, kind: Kind, lanes: int) -> Register:
    step, misfit = divmod(stride.known or 0, _bytes(kind))
    if lanes == 1 or stride.known == _bytes(kind):
        return address.load(kind, lanes)
    if misfit or not 0 < abs(step) <= WIDEST_SHUFFLE:
        vector = Register(address.function, kind, "poison", lanes=lanes)
        for lane in range(lanes):
            vector = vector.with_lane(lane, (address + stride * lane).load(kind))
        return vector
    wanted = [lane * step for lane in range(lanes)]
    low, high = min(wanted), max(wanted) + 1 - lanes
    starts = [*range(low, high, lanes), high]
    pieces = [(address + start * _bytes(kind)).load(kind, lanes) for start in starts]
    return _pick(pieces, [(piece := (each - low) // lanes, each - starts[piece]) for each in wanted])


def store_lanes(address: Register, stride: Register, numbers: Sequence[Number], lanes: int) -> None:
    """Write a lane of each number side by side, and the next lane `stride` bytes further on."""
    columns = [(part.to(U8) if part.kind is FLAG else part).spread(lanes) for each in numbers for part in parts(each)]
    size, width = _bytes(columns[0].kind), len(columns)
    if lanes > 1 and stride.known == size * width and width <= WIDEST_SHUFFLE:
        for start in range(0, width * lanes, lanes):
            sources = [divmod(position, width)[::-1] for position in range(start, start + lanes)]
            (address + start * size).store(_pick(columns, sources) if width > 1 else columns[0])
        return
    for lane in range(lanes):
        row = address + stride * lane
        for position, column in enumerate(columns):
            (row + position * size).store(column.lane(lane))


def _pick(vectors: Sequence[Register], sources: Sequence[tuple[int, int]]) -> Register:
    """Make a vector whose lanes each come from one lane of one of the `vectors`."""
    first, *others = sorted({number for number, _ in sources})
    result, lanes = vectors[first], len(sources)
    kept = [lane if number == first else 0 for number, lane in sources]
    for other in others or [first]:
        mask = [lanes + lane if number == other else old for (number, lane), old in zip(sources, kept, strict=True)]
        order = f"<{lanes} x i32> <{', '.join(f'i32 {each}' for each in mask)}>"
        result = result.function.compute(
            result.kind, f"shufflevector {result.typed}, {vectors[other].typed}, {order}", lanes
        )
        kept = list(range(lanes))
    return result


def mask_word(function: Function, mask: Register, size: Register) -> Register:
    """Return a bit for each of the first 64 bytes of a mask, which may have fewer."""
    word, done = Slot(function, I64, 0), function.label()
    with function.when(size >= VECTOR_BYTES):
        word.set(mask.load(FLAG, VECTOR_BYTES).as_bits().to(I64))
        function.jump(done)
    with function.count(0, size) as index:
        word.set(word.get() | (mask + index).load(FLAG).to(I64) << index)
    function.place(done)
    return word.get()


def _bytes(kind: Kind) -> int:
    return max(kind.bits // 8, 1)
