"""Support code that hashes, compares and searches built-in values. It is UNSURE wherever the user's code could run.

It reads a key only through its class and its fields, so a key may be a stand-in on the stack that was never allocated.
"""

import collections
import functools
from collections.abc import Callable

import numpy as np

from graphmagic.ir.heap import DICTS, SETS, VIEW_CLASSES
from graphmagic.machine.function import Function, Slot
from graphmagic.machine.registers import F64, FLAG, I32, I64, POINTER, U8, U64, Register, integer_kind
from graphmagic.native.host import numpy_internals as inside
from graphmagic.native.host import object_layouts as layouts
from graphmagic.native.runtime import objects
from graphmagic.native.runtime.objects import DEEPEST_CHECK, NOT_AN_INT, has_class, is_one_of
from graphmagic.native.runtime.support import SupportLibrary, class_of, is_null, lasting

LIBRARY = SupportLibrary("comparing")
UNSURE = 2  # As an order, an answer or an address.
UNHASHABLE = -1
_MODULUS = (1 << 61) - 1
_PRIMES = 11400714785074694791, 14029467366897019727, 2870177450012600261  # Those of xxHash, which tuples use.
_LINEAR_PROBES = 9


class StandInInteger:
    """The class of a stand-in for a Python int, which is laid out as a NumPy scalar."""


def _acts_as(function: Function, pointer: Register, cls: type) -> Register:
    """Say whether an object compares and hashes as those of a built-in class do."""
    own, model = class_of(pointer), lasting(function, cls)
    same = [(own + slot).load(I64).equals((model + slot).load(I64)) for slot in (layouts.COMPARE, layouts.HASH)]
    return same[0] & same[1]


def _size(pointer: Register) -> Register:
    return (pointer + inside.LENGTH).load(I64)


@LIBRARY.define(I64, POINTER, is_short=True)
def whole_number(function: Function, pointer: Register) -> Register:
    with function.when(is_one_of(function, pointer, StandInInteger, np.int64)):
        function.finish((pointer + inside.SCALAR_VALUE).load(I64))
    with function.when(has_class(function, pointer, bool), rarely=True):
        function.finish(pointer.equals(lasting(function, True)).to(I64))
    return objects.integer(function, pointer)


@LIBRARY.define(F64, POINTER, I64, is_short=True)
def real_number(function: Function, pointer: Register, whole: Register) -> Register:
    """Return NaN for anything that a float does not stand for exactly."""
    with function.when(is_one_of(function, pointer, float, np.float64)):
        function.finish((pointer + inside.SCALAR_VALUE).load(F64))
    return ((whole + (1 << 53)).to(U64) <= 1 << 54).select(whole.to(F64), float("nan"))


@LIBRARY.define(I64, POINTER)
def family(function: Function, pointer: Register) -> Register:
    """Values of two families are unequal. Return 0 for a value that may have its own opinion."""
    is_number = is_one_of(function, pointer, int, float, bool, StandInInteger)
    tests = [is_number, has_class(function, pointer, str), _acts_as(function, pointer, tuple)]
    tests += [has_class(function, pointer, list), _acts_as(function, pointer, object)]
    tests[-1] |= pointer.equals(lasting(function, None))
    return functools.reduce(lambda rest, each: each[1].select(each[0], rest), enumerate(tests, 1), function.word(0))


def _order(a: Register, b: Register) -> Register:
    return (a > b).to(I64) - (a < b).to(I64)


def items_of(function: Function, sequence: Register) -> Register:
    items = Slot(function, POINTER, sequence + layouts.TUPLE_ITEMS)
    with function.when(has_class(function, sequence, list)):
        items.set((sequence + inside.LIST_ITEMS).load(POINTER))
    return items.get()


@LIBRARY.define(I64, POINTER, POINTER, is_short=True)
def order_of_numbers(function: Function, a: Register, b: Register) -> Register:
    """For two floats or two ints, which most keys are made of."""
    with function.when(has_class(function, a, float) & has_class(function, b, float)):
        x, y = ((each + inside.SCALAR_VALUE).load(F64) for each in (a, b))
        function.finish(x.binary_test("ord", y).select(_order(x, y), UNSURE))
    m, n = whole_number(function, a), whole_number(function, b)
    return (m.differs(NOT_AN_INT) & n.differs(NOT_AN_INT)).select(_order(m, n), UNSURE)


@LIBRARY.define(I64, POINTER, POINTER, FLAG, I64)
def compare(function: Function, a: Register, b: Register, is_ordering: Register, depth: Register) -> Register:
    """Return -1, 0 or 1, as a container would find it. Unless it `is_ordering`, either sign only means unequal."""
    with function.when(a.equals(b) & ~is_ordering):
        function.finish(0)
    are_tuples, has_items = has_class(function, a, tuple) & has_class(function, b, tuple), function.label()
    function.jump_if(are_tuples, has_items)
    m, n = whole_number(function, a), whole_number(function, b)
    with function.when(m.differs(NOT_AN_INT) & n.differs(NOT_AN_INT)):
        function.finish(_order(m, n))
    x, y = real_number(function, a, m), real_number(function, b, n)
    with function.when(x.binary_test("ord", y)):
        function.finish(_order(x, y))
    with function.when(has_class(function, a, str) & has_class(function, b, str)):
        with function.when(is_ordering):
            function.finish(function.call("py.PyUnicode_Compare", I32, a, b).to(I64))
        function.finish((~objects.is_same_text(function, a, b)).to(I64))
    first, second = family(function, a), family(function, b)
    with function.when(first.differs(second) | (first < 3) | (first > 4)):
        are_unequal = (first * second).differs(0) & (first.differs(second) | (first > 4)) & ~is_ordering
        function.finish(are_unequal.select(1, UNSURE))
    function.place(has_items)
    with function.when(depth.equals(0)):
        function.finish(UNSURE)
    left, right = items_of(function, a), items_of(function, b)
    with function.count(0, _size(a).smaller(_size(b))) as index:
        pair, same = ((left + index * 8).load(POINTER), (right + index * 8).load(POINTER)), function.label()
        function.jump_if(pair[0].equals(pair[1]), same)
        order = Slot(function, I64, order_of_numbers(function, *pair))
        with function.when(order.get().equals(UNSURE)):
            order.set(function.call(function.name, I64, *pair, is_ordering, depth - 1))
        with function.when(order.get().equals(UNSURE) & is_ordering):  # Equal items need not have an order.
            is_equal = function.call(function.name, I64, *pair, function.flag(False), depth - 1).equals(0)
            order.set(is_equal.select(0, UNSURE))
        with function.when(order.get().differs(0)):
            function.finish(order.get())
        function.place(same)
    return _order(_size(a), _size(b))


def order_of(function: Function, a: Register, b: Register, *, is_ordering: bool) -> Register:
    order = Slot(function, I64, order_of_numbers(function, a, b))
    with function.when(order.get().equals(UNSURE)):
        order.set(compare(function, a, b, function.flag(is_ordering), DEEPEST_CHECK))
    return order.get()


@LIBRARY.define(I64, POINTER, is_short=True)
def known_hash(function: Function, key: Register) -> Register:
    """That of a small int, or of a string that has been hashed before. Otherwise UNHASHABLE."""
    with function.when(has_class(function, key, str)):
        function.finish((key + layouts.TEXT_HASH).load(I64))
    whole = whole_number(function, key)
    return ((whole + _MODULUS - 1).to(U64) < 2 * _MODULUS - 1).select(whole.equals(-1).select(-2, whole), UNHASHABLE)


def _hash(function: Function, key: Register, otherwise: Callable[[], Register]) -> Register:
    hashed = Slot(function, I64, known_hash(function, key))
    with function.when(hashed.get().equals(UNHASHABLE)):
        hashed.set(otherwise())
    return hashed.get()


@LIBRARY.define(I64, POINTER, I64)
def hash_of(function: Function, key: Register, depth: Register) -> Register:
    whole = whole_number(function, key)
    with function.when(whole.differs(NOT_AN_INT)):
        function.finish((rest := whole % _MODULUS).equals(-1).select(-2, rest))
    with function.when(has_class(function, key, str)):
        function.finish(function.call("py.PyObject_Hash", I64, key))
    with function.when(~_acts_as(function, key, tuple) | depth.equals(0)):
        is_real = ~real_number(function, key, whole).is_nan()
        with function.when(is_real | family(function, key).equals(5)):
            function.finish(function.call("py.PyObject_Hash", I64, key))
        function.finish(UNHASHABLE)
    total = Slot(function, U64, _PRIMES[2])
    with function.count(0, _size(key)) as index:
        item = (key + layouts.TUPLE_ITEMS + index * 8).load(POINTER)
        lane = _hash(function, item, lambda: function.call(function.name, I64, item, depth - 1))
        with function.when(lane.equals(UNHASHABLE)):
            function.finish(UNHASHABLE)
        mixed = total.get() + lane.to(U64) * _PRIMES[1]
        total.set(((mixed << 31) | (mixed >> 33)) * _PRIMES[0])
    result = total.get().to(I64) + (_size(key) ^ (_PRIMES[2] ^ 3527539))
    return result.equals(-1).select(1546275796, result)


def _index_at(function: Function, keys: Register, position: Register) -> Register:
    width = (keys + layouts.LOG_INDEX_BYTES).load(U8) - (keys + layouts.LOG_SIZE).load(U8)
    index = Slot(function, I64)
    for power in range(4):
        with function.when(width.equals(power)):
            index.set((keys + layouts.INDICES + (position << power)).load(integer_kind("i", 8 << power)).to(I64))
    return index.get()


@LIBRARY.define(POINTER, POINTER, POINTER)
def find(function: Function, table: Register, key: Register) -> Register:
    """Return the address of the value under a key of a dict, or null if there is none."""
    unsure, hashed = (
        function.word(UNSURE).to(POINTER),
        _hash(function, key, lambda: hash_of(function, key, DEEPEST_CHECK)),
    )
    with function.when(hashed.equals(UNHASHABLE) | ~is_null((table + layouts.DICT_VALUES).load(POINTER)), rarely=True):
        function.finish(unsure)
    keys, one = (table + layouts.DICT_KEYS).load(POINTER), function.word(1)
    mask = (one << (keys + layouts.LOG_SIZE).load(U8).to(I64)) - 1
    entries = keys + layouts.INDICES + (one << (keys + layouts.LOG_INDEX_BYTES).load(U8).to(I64))
    has_hashes = (keys + layouts.KEY_KIND).load(U8).equals(0)  # Otherwise all keys are strings, which have their own.
    position, perturbation = Slot(function, I64, hashed & mask), Slot(function, U64, hashed.to(U64))
    with function.loop() as absent:
        index = _index_at(function, keys, position.get())
        function.jump_if(index.equals(-1), absent)
        with function.when(index >= 0):
            entry = entries + has_hashes.select(index * 24 + 8, index * 16)
            held = entry.load(POINTER)
            with function.when(has_hashes.select(entry + -8, held + layouts.TEXT_HASH).load(I64).equals(hashed)):
                with function.when(held.equals(key)):
                    function.finish(entry + 8)
                order = order_of(function, held, key, is_ordering=False)
                with function.when(order.equals(0) | order.equals(UNSURE)):
                    function.finish(order.equals(0).select(entry + 8, unsure))
        perturbation.set(perturbation.get() >> 5)
        position.set((position.get() * 5 + perturbation.get().to(I64) + 1) & mask)
    return function.null


@LIBRARY.define(I64, POINTER, POINTER)
def is_member(function: Function, members: Register, key: Register) -> Register:
    hashed = _hash(function, key, lambda: hash_of(function, key, DEEPEST_CHECK))
    with function.when(hashed.equals(UNHASHABLE), rarely=True):
        function.finish(UNSURE)
    mask, table = (members + layouts.SET_MASK).load(I64), (members + layouts.SET_TABLE).load(POINTER)
    position, perturbation = Slot(function, I64, hashed & mask), Slot(function, U64, hashed.to(U64))
    with function.loop() as absent:
        first = position.get()
        with function.count(first, first + (first + _LINEAR_PROBES <= mask).select(_LINEAR_PROBES + 1, 1)) as index:
            held = (table + index * 16).load(POINTER)
            function.jump_if(is_null(held), absent)
            with function.when((table + index * 16 + 8).load(I64).equals(hashed)):
                order = order_of(function, held, key, is_ordering=False)
                with function.when(order.equals(0) | order.equals(UNSURE)):
                    function.finish(order.equals(0).select(1, UNSURE))
        perturbation.set(perturbation.get() >> 5)
        position.set((first * 5 + perturbation.get().to(I64) + 1) & mask)
    return function.word(0)


@LIBRARY.define(I64, POINTER, POINTER)
def is_item(function: Function, sequence: Register, wanted: Register) -> Register:
    items = items_of(function, sequence)
    with function.count(0, _size(sequence)) as index:
        order = order_of(function, (items + index * 8).load(POINTER), wanted, is_ordering=False)
        with function.when(order.equals(0) | order.equals(UNSURE)):
            function.finish(order.equals(0).select(1, UNSURE))
    return function.word(0)


@LIBRARY.define(I32, POINTER, POINTER)
def is_not_plain(function: Function, pointer: Register, depth: Register) -> Register:
    """It is its own visitor, so its `depth` counts down as a pointer. Some containers also visit their class."""
    containers = list, tuple, collections.deque, *SETS, dict, *VIEW_CLASSES.values()
    is_atom = is_one_of(function, pointer, float, int, str, bool, np.float64, np.int64, bytes, type(None), type)
    with function.when(is_atom):
        function.finish(0)
    with function.when(~is_one_of(function, pointer, *containers, *DICTS[1:]) | is_null(depth)):
        function.finish(1)
    traverse, deeper = (class_of(pointer) + layouts.TRAVERSE).load(POINTER), (depth.to(I64) - 1).to(POINTER)
    return function.call(traverse, I32, pointer, function.address_of(function.name), deeper)
