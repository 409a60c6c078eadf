"""Lowers random draws, with the library's own stream and final state. Every check comes before the state is touched."""

from graphmagic.native.objects import numpy_draws, python_draws
from graphmagic.native.ops.rules import Rules

RULES = Rules({**python_draws.RULES, **numpy_draws.RULES})
