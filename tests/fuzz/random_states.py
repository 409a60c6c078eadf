"""The states of random generators, and the global ones that all runs in a process share."""

import contextlib
import random
import zlib

import numpy as np

GENERATORS = random.Random | np.random.Generator | np.random.RandomState | np.random.BitGenerator


def _exact(state):
    """`repr` would print an array as the program's print options say."""
    if isinstance(state, dict):
        return {name: _exact(value) for name, value in state.items()}
    return zlib.crc32(state.tobytes()) if isinstance(state, np.ndarray) else state


def state_of(generator):
    """It includes the spare value that is kept from a pair of normal draws, or from 64 bits."""
    if generator is random or isinstance(generator, random.Random):
        _, words, spare = random.getstate() if generator is random else random.Random.getstate(generator)
        return repr((hash(words), words[-1], spare))
    if generator is np.random or isinstance(generator, np.random.RandomState):
        return repr(_exact(generator.get_state(legacy=False)))
    return repr(_exact(getattr(generator, "bit_generator", generator).state))


def global_states():
    return state_of(random), state_of(np.random)


@contextlib.contextmanager
def seeded_globals():
    """Start every run from the same state, and leave the caller's as it was."""
    python, numpy = random.getstate(), np.random.get_state(legacy=False)
    random.seed(0)
    np.random.seed(0)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
