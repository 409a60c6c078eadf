"""Schemes for initial weights, for `initializer` and for the layers' `weight_init`."""

from graphmagic.tensors.initializers import *  # noqa: F403
from graphmagic.tensors.initializers import __all__ as __all__
