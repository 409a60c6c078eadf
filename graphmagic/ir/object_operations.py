"""Operations on the user's real objects. Where one would run the user's code, its statement goes to Python."""

from dataclasses import dataclass

from graphmagic.ir.graph import Effect, Operation

_READS = Effect.READS | Effect.RAISES
_WRITES = _READS | Effect.WRITES


@dataclass(eq=False, repr=False)
class ObjectOperation(Operation):
    """A write happens at once, and so must end its statement, unless it `is_assignment` and waits for that end."""

    effects: Effect = _READS
    is_assignment: bool = False


# Tests that an object has the output's type. `keys` are the parts of the heap that were expected to hold that type.
NARROW = ObjectOperation("narrow", Effect.RAISES)
# Hands the statement to Python. With an input, nothing was known of what its `keys` hold.
LEAVE = ObjectOperation("leave", Effect.RAISES)
IS = ObjectOperation("is", Effect.NONE)
REQUIRE_SAME = ObjectOperation("require_same", Effect.RAISES)
COMPARE = ObjectOperation("compare")  # Its `relation` is named as in the `operator` module.
CONTAINS = ObjectOperation("contains")
SIZE = ObjectOperation("size")

NEW_LIST = ObjectOperation("new_list", Effect.NONE)
ITEM = ObjectOperation("item")
SLICE = ObjectOperation("items_between")
CODE_POINT = ObjectOperation("code_point")
CHARACTER = ObjectOperation("character", Effect.RAISES)
APPEND_TEXT = ObjectOperation(
    "append_text", _WRITES
)  # Its `variable` is about to get the result, so that may be in place.
SET_ITEM = ObjectOperation("set_item", _WRITES, is_assignment=True)
APPEND = ObjectOperation("append", _WRITES)
HEAP_PUSH = ObjectOperation("heap_push", _WRITES)
HEAP_POP = ObjectOperation("heap_pop", _WRITES)
BISECT = ObjectOperation("bisect")

FIND = ObjectOperation(
    "find"
)  # The value under a key of a dict. It may only be used if it `is_found`, or `must_exist`.
IS_FOUND = ObjectOperation("is_found", Effect.NONE)
PUT = ObjectOperation("put", _WRITES, is_assignment=True)
PUT_IF_ABSENT = ObjectOperation("put_if_absent", _WRITES)  # The last input is what `find` gave.

ATTRIBUTE = ObjectOperation("attribute")  # A second input is what its class has under that name.
LACKS_ATTRIBUTE = ObjectOperation("lacks_attribute")  # Leaves if the instance has one of its own.
SET_ATTRIBUTE = ObjectOperation("set_attribute", _WRITES, is_assignment=True)
INITIALISE = ObjectOperation("initialise")  # Sets an attribute of an instance that nothing else can see yet.

COUNT = ObjectOperation("count", _WRITES)  # Adds one to the word at an offset in an object.
CALL_OUT = ObjectOperation("call_out", _WRITES)  # The one that can run any code.

# These call a `function` that is written in C, or that `runs_python` but none of the user's. The last inputs are
# passed by the names in `keywords`.
EVALUATE = ObjectOperation("evaluate")
MUTATE = ObjectOperation("mutate", _WRITES)  # If it raises, it has changed nothing.
REQUIRE_PLAIN = ObjectOperation("require_plain")  # Leaves unless there are only numbers, text and built-in containers.
