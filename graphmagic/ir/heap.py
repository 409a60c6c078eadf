"""What the user's containers and instances are expected to hold. Native code checks each item that it reads.

The expectations come from samples of the real objects, from what the graph stores in them, and from failed checks.
"""

import collections
import functools
import gc
import itertools
import types
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Any, cast

from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.ir.moments import Moment, as_moment
from graphmagic.ir.observed import Sizes, fields_of, is_namespace, type_of
from graphmagic.ir.places import MISSING, Place, TupleField, class_attribute, stored_attribute
from graphmagic.ir.types import (
    ANY,
    INT,
    MOST_ALTERNATIVES,
    STR,
    AnyType,
    ArrayType,
    ConstantType,
    ContainerType,
    HeapKey,
    ObjectType,
    RecordType,
    TupleType,
    Type,
    is_typed,
    join,
    leaves,
    merge,
    union_of,
)

ITEM, VALUE, FACTORY = "<item>", "<value>", "<factory>"  # A dict's items are its keys. Other parts are attributes.
SAMPLED_ITEMS, MOST_EXAMPLES, DEEPEST_ORIGIN, LONGEST_RECORD = 5, 12, 5, 6

DICTS = (dict, collections.defaultdict, collections.Counter)
SETS = (set, frozenset)
_VIEWS: dict[type, str] = {type(getattr({}, name)()): name for name in ("keys", "values", "items")}
VIEW_CLASSES = {name: cls for cls, name in _VIEWS.items()}
ITERATOR_CLASSES: dict[type, type] = {
    **{cls: type(iter(cls())) for cls in (*DICTS, *SETS, collections.deque)},
    **{cls: type(iter(getattr({}, name)())) for cls, name in _VIEWS.items()},
}
COMBINATORS = (itertools.combinations, itertools.permutations, itertools.combinations_with_replacement)
ITERATORS = frozenset({*ITERATOR_CLASSES.values(), *COMBINATORS})  # Taking an item from these runs no other code.
# And neither does taking one from these, unless those in the second group hold another that does.
SIMPLE_ITERATORS = (
    *map(type, map(iter, [[0], (0,), range(0), "", "\N{DEGREE SIGN}", b"", reversed([0])])),
    *(itertools.product, itertools.repeat, *ITERATOR_CLASSES.values(), *COMBINATORS),
)
ADAPTERS = (zip, enumerate, itertools.cycle, itertools.islice, itertools.pairwise, itertools.zip_longest)
_CONTAINERS = frozenset({list, tuple, collections.deque, *DICTS, *SETS, *_VIEWS, *ITERATORS})

Contents = dict[HeapKey, Type]


def keys_of(container: ContainerType, part: str = ITEM) -> frozenset[HeapKey]:
    return frozenset((origin, part) for origin in container.origins)


def is_own_iterator(cls: type) -> bool:
    """Say whether it is a generator, or another built-in iterator, for which `iter` gives the object itself."""
    is_built_in = type(cls) is type and cls.__module__ in ("builtins", "itertools")
    return is_built_in and type(vars(cls).get("__next__")) is types.WrapperDescriptorType


def has_finaliser(cls: type) -> bool:
    return type(class_attribute(cls, "__del__")) is types.FunctionType


class Heap:
    def __init__(self, learnt: Contents, sizes: Sizes = Sizes.SMALL) -> None:
        self.contents, self.sizes = dict(learnt), sizes
        self.examples: dict[Hashable, dict[int, Any]] = collections.defaultdict(dict)
        self._sampled: dict[Hashable, list[str]] = collections.defaultdict(list)
        self.finalised: type | None = None  # A class with `__del__` that has come into view.

    def observe(self, value: Any, origin: Hashable, place: Place | None = None) -> Type:
        """Return the type of a value, and keep it as an example of what comes from its origin."""
        cls = type(value)
        if cls is str or cls is bytes:
            return ObjectType(cls)
        if moment := as_moment(value):
            return RecordType(moment[0], (INT,))
        type_ = type_of(value, self.sizes, place)
        if isinstance(type_, TupleType | RecordType):
            items = enumerate(value if cls is tuple else fields_of(value) or ())
            return replace(type_, items=tuple(self.observe(item, _inside(origin, index)) for index, item in items))
        if type(cls) is type and cls in _CONTAINERS and not is_namespace(value):
            self._add_example(origin, value)
            return ContainerType(cls, frozenset({origin}), place)
        if cls is types.FunctionType and place is None and not value.__closure__:
            return ConstantType(value)
        if isinstance(type_, ObjectType) and type(cls).__hash__ is type.__hash__:
            self.finalised = cls if has_finaliser(cls) else self.finalised
            self._add_example(cast(Hashable, cls), value)
        return ANY if is_namespace(value) else type_

    def _add_example(self, origin: Hashable, value: object) -> None:
        examples = self.examples[origin]
        if id(value) not in examples and len(examples) < MOST_EXAMPLES:
            examples[id(value)] = value
            for part in list(self._sampled[origin]):
                self._sample(origin, part, value)

    def _sample(self, origin: Hashable, part: str, example: object) -> None:
        for item in _parts(example, part):
            self.learn((origin, part), item)

    def learn(self, key: HeapKey, value: object) -> None:
        type_ = self.observe(value, _inside(*key))
        if isinstance(type_, TupleType) and len(type_.items) > LONGEST_RECORD:
            type_ = self._as_container(value, key)
        earlier = self.contents.get(key, type_).members
        if type(value) is tuple and any(_is_other_tuple(each, len(value)) for each in earlier):
            type_ = self._as_container(value, key)
        self.note(key, type_)

    def _as_container(self, value: object, key: HeapKey) -> Type:
        self._add_example(_inside(*key), value)
        return ContainerType(tuple, frozenset({_inside(*key)}))

    def note(self, key: HeapKey, type_: Type) -> None:
        """A value of this type may be put there."""
        if isinstance(type_, AnyType) and type_.keys:
            type_ = self.expected(type_.keys) or type_
        if is_typed(type_) and not (isinstance(type_, AnyType) and type_.keys):
            held = functools.reduce(join, map(_as_held, type_.members))
            self.contents[key] = _either(self.contents.get(key, held), held)

    def expected(self, keys: Iterable[HeapKey]) -> Type | None:
        """Return None if nothing is known to be there."""
        found = []
        for origin, part in sorted(keys, key=repr):  # The same code must give the same graph.
            if part not in self._sampled[origin]:
                self._sampled[origin].append(part)
                for example in list(self.examples[origin].values()):
                    self._sample(origin, part, example)
            found += [self.contents[origin, part]] if (origin, part) in self.contents else []
        return functools.reduce(_either, found) if found else None

    def sample_all(self, type_: Type, is_open: Callable[[type], bool], depth: int = 3) -> None:
        """For a value that will be gone when its items or its attributes are asked for.

        Only the code of classes that are open is searched. One line of a plot leads to thousands of attributes.
        """
        for leaf in (each for member in type_.members for part in leaves(member) for each in part.members):
            parts: list[Iterable[HeapKey]] = []
            if isinstance(leaf, ContainerType):
                parts = [keys_of(leaf, part) for part in (ITEM, VALUE, FACTORY)]
            elif isinstance(leaf, ObjectType):
                origin = cast(Hashable, leaf.cls)
                if self.examples.get(origin) and not self._sampled.get(origin) and is_open(leaf.cls):
                    parts = [[(origin, name)] for name in _likely_attributes(leaf.cls, is_open)]
            for keys in parts if depth else ():
                self.sample_all(self.expected(keys) or ANY, is_open, depth - 1)

    def take_in(self, learnt: Contents) -> None:
        for key, type_ in learnt.items():
            self.contents[key] = _either(self.contents.get(key, type_), type_)

    def add_to(self, learnt: Contents) -> bool:
        """Return whether any of it was new there."""
        joined = {key: _either(learnt.get(key, type_), type_) for key, type_ in self.contents.items()}
        is_new = any(learnt.get(key) != type_ for key, type_ in joined.items())
        learnt.update(joined)
        return is_new

    def spelt_out(self, type_: Type, depth: int = 3) -> Type:
        """Give a list's type that of its items, for the report and for the guard on entry."""
        if not isinstance(type_, ContainerType) or type_.cls is not list or not depth:
            return type_
        return replace(type_, item=self.spelt_out(self.expected(keys_of(type_)) or ANY, depth - 1))


def _inside(origin: Hashable, part: Hashable) -> Hashable:
    """Containers that are nested without end share an origin from some depth on."""
    depth, outer = 0, origin
    while type(outer) is tuple and len(outer) == 2:
        depth, outer = depth + 1, outer[0]
    return origin if depth >= DEEPEST_ORIGIN else (origin, part)


def _likely_attributes(cls: type, is_open: Callable[[type], bool]) -> set[str]:
    """Asking an instance for its `__dict__` would slow it down for good, so its class's code is asked."""
    defined = [each for base in filter(is_open, cls.__mro__) for each in vars(base).items()]
    fields = {name for name, value in defined if type(value) in (types.MemberDescriptorType, TupleField)}
    used = (value.__code__.co_names for _, value in defined if type(value) is types.FunctionType)
    return fields | {name for names in used for name in names if class_attribute(cls, name) is MISSING}


def _is_other_tuple(type_: Type, length: int) -> bool:
    return len(type_.items) != length if isinstance(type_, TupleType) else getattr(type_, "cls", None) is tuple


def _either(a: Type, b: Type) -> Type:
    joined = ANY if ANY in (a, b) else union_of(a.members, b.members, _merged)
    return ANY if len(joined.members) > MOST_ALTERNATIVES else joined


def _merged(a: Type, b: Type) -> Type | None:
    if isinstance(a, TupleType) and isinstance(b, TupleType) and len(a.items) == len(b.items):
        return TupleType(tuple(map(_either, a.items, b.items)))
    return merge(a, b)


def _as_held(type_: Type) -> Type:
    """Return the type that a check can confirm for such a value in a container."""
    match type_:
        case TupleType():
            return TupleType(tuple(functools.reduce(_either, map(_as_held, each.members)) for each in type_.items))
        case ConstantType() if type(type_.value) is str:
            return STR
        case ContainerType():
            return ContainerType(type_.cls, type_.origins)
        case ObjectType():
            return ObjectType(type_.cls)
        case ArrayType() if type_.layout == C_CONTIGUOUS or type_.ndim == 1:
            return ArrayType(type_.dtype, type_.shape) if type_.dtype.char != "e" else ANY
        case RecordType(cls) if issubclass(cls, Moment) and cls.in_pandas:
            return ObjectType(cls.in_pandas)
        case ArrayType() | RecordType() | AnyType():
            return ANY
    return type_


def _parts(example: Any, part: str) -> list[object]:
    """Return a few of the things that an object holds, without running any of its code or changing it."""
    cls = type(example)
    if part not in (ITEM, VALUE, FACTORY):
        return [value] if (value := stored_attribute(example, part)) is not MISSING else []
    if part == FACTORY:
        return [example.default_factory] if cls is collections.defaultdict else []
    if cls in ITERATORS:
        return _ahead_of(example, part)
    if cls in _VIEWS:
        return _parts(gc.get_referents(example)[0], part)
    if cls in DICTS:
        view = dict.values(example) if part == VALUE else dict.keys(example)
        return [*itertools.islice(view, 2), *itertools.islice(reversed(view), SAMPLED_ITEMS - 2)]
    if part == VALUE:
        return []
    if cls is list or cls is tuple:
        return [*example[:: len(example) // (SAMPLED_ITEMS - 1) + 1], *example[-1:]]
    return list(itertools.islice(example, SAMPLED_ITEMS))


def _ahead_of(iterator: Any, part: str) -> list[object]:
    sources = [each for each in gc.get_referents(iterator) if type(each) in _CONTAINERS]
    if type(iterator) in COMBINATORS:  # It holds its pool, and its latest result.
        return [each for each in sources[1:2] if part == ITEM]
    return _parts(sources[0], part) if sources else []
