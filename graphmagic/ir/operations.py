"""The operations that give a graph its structure. Some have a class of their own in `nodes`.

The operations that compute are in `graphmagic.primitives`.
"""

from graphmagic.ir.graph import Effect, Operation

LOAD = Operation("load", Effect.READS | Effect.RAISES)
STORE = Operation("store", Effect.WRITES)

# One statement of the source, with its nodes in a region: the unit that native code hands back to Python.
STATEMENT = Operation("statement")

# Input: a Python bool. Regions: then, else. If it has outputs, each region ends in a `yield` of as many values.
IF = Operation("if")
# Regions: the test, which ends in a `yield` of a Python bool, the body, and the `else` clause.
WHILE = Operation("while")
# Input: what to iterate over. Regions: the body, whose parameter is the item, and the `else` clause.
FOR = Operation("for", Effect.RAISES)
# The value form's only loop. Inputs: the first state. Regions: the test and the body, which both take the state as
# parameters, and yield a Python bool and the next state. Outputs: the last state.
LOOP = Operation("loop")
BREAK = Operation("break")
CONTINUE = Operation("continue")
YIELD = Operation("yield")

# The body of a user's function, in a region. Its `return` nodes give the output.
INLINE = Operation("inline")
# The parameters of another graph take the inputs, and its `return` gives the outputs. So a function can call itself.
CALL = Operation("call", Effect.RAISES)
RETURN = Operation("return")

# Input: a union. One region per member, whose parameter is the input as that member, and which ends in a `yield`.
DISPATCH = Operation("dispatch")

PYTHON = Operation("python", Effect.OPAQUE)
BOX = Operation("box", Effect.READS)

REPEATERS = frozenset({FOR, WHILE, CALL})
TERMINATORS = frozenset({BREAK, CONTINUE, YIELD, RETURN})
