"""Finds references that the compiler took and kept, or gave up without owning them."""

import collections
import gc
import sys

from descriptions import is_users_class, places

GROWING_RUNS = 40  # Caches fill and code is compiled again in the early ones. The first that keeps nothing ends them.


def _held_by_tuples(names):
    """Equal tuples may be one object or several, so the references of those in sight are not compared."""
    tuples = {id(value): value for _, value in places(names, is_wanted=lambda value: isinstance(value, tuple))}
    return collections.Counter(id(item) for each in tuples.values() for item in each)


def _counts(names):
    counts, objects, held = {}, {}, _held_by_tuples(names)
    for path, value in places(names):
        objects.setdefault(id(value), (path, value))
    for path, value in objects.values():
        counts[f"references to {path}"] = sys.getrefcount(value) - held[id(value)]
    # An instance refers to its class, so this also finds those that no variable leads to.
    if classes := {id(value): value for value in names.values() if is_users_class(value)}:
        alive = (type(each) for each in gc.get_referrers(*classes.values()) if id(type(each)) in classes)
        counts |= collections.Counter(f"living instances of {kind.__name__}" for kind in alive)
    return counts


def _first_difference(plain, other):
    a, b = _counts(plain), _counts(other)
    return next((f"{a.get(key, 0)} {key} became {b.get(key, 0)}" for key in a | b if a.get(key) != b.get(key)), None)


def leak(plain, other):
    """Compare the variables of two runs that left equal values. Say which count differs, or return None."""
    if not _first_difference(plain, other):
        return None
    gc.collect()  # It is slow, and only needed if garbage may be the cause.
    return _first_difference(plain, other)


def _blocks():
    gc.collect()
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()  # It keeps the names that were looked up.
    return sys.getallocatedblocks()


def steady_growth(run):
    """Return how many blocks of memory each call of `run` keeps at least. This also sees numbers and strings."""
    run()
    least, before = sys.maxsize, _blocks()
    for _ in range(GROWING_RUNS):
        run()
        least, before = min(least, (after := _blocks()) - before), after
        if least <= 1:  # The count itself is an object.
            return 0
    return least
