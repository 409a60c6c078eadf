"""Turns whatever stopped the compiler into a reason for the report."""

import logging

from graphmagic.frontend.source.definitions import is_from_signal_handler
from graphmagic.ir import reasons
from graphmagic.ir.reasons import Unsupported

logger = logging.getLogger("graphmagic")


def explain_failure(error: Exception) -> Unsupported:
    """Turn whatever stopped the compiler into a reason. A bug is also logged, where tests listen for it."""
    if isinstance(error, Unsupported):
        return error.anew()
    if is_from_signal_handler(error):
        raise error
    if isinstance(error, RecursionError):
        return Unsupported(reasons.LIMIT, "it is nested too deeply")
    logger.debug("compiler bug", exc_info=error)
    return Unsupported(reasons.COMPILER_BUG, f"{type(error).__name__}: {error}")


def explain_refusal(error: Exception) -> Unsupported:
    """For instrumenting valid code, whose blocks may then be nested more deeply than Python allows."""
    return Unsupported(reasons.LIMIT, error.msg) if isinstance(error, SyntaxError) else explain_failure(error)
