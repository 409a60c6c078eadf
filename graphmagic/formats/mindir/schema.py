"""MindIR's messages, as far as graphmagic reads and writes them. Protobuf skips any other field."""

import enum

import numpy as np

from graphmagic.formats.protobuf import message_classes

# The newest `mind_ir_version` that is read, and the one that is written.
MINDIR_VERSION = 3
# Goes up when a release writes something that an earlier one would misread. Every earlier number stays readable.
OWN_VERSION = 1
OWN_VERSION_KEY = "graphmagic_format"
FROZEN = "requires_grad=False"  # A parameter's `doc_string`. MindSpore does not store this.
REFERENCE = "REF::"

_MESSAGES = {
    "Model": """1 string ir_version; 2 string producer_name; 5 string model_version;
        7 Function graph; 8 *Function functions; 10 bool little_endian; 12 *Primitive primitives;
        13 int64 mind_ir_version; 14 *Entry user_info""",
    "Entry": "1 string key; 2 string value",
    "Function": """1 *Node node; 2 string name; 3 *Tensor parameter; 5 *ValueInfo input; 6 *ValueInfo output;
        8 *Attribute attribute; 10 *bytes map_parameter""",
    "Node": """1 *string input; 2 *string output; 3 string name; 4 string op_type; 5 *Attribute attribute;
        7 string domain""",
    "Primitive": "1 string name; 2 string op_type; 3 *Attribute attribute; 4 string instance_name; 5 int32 prim_type",
    "ValueInfo": "1 string name; 2 *Tensor tensor; 4 string denotation; 5 Attribute attr_info",
    "Attribute": """1 string name; 2 float f; 3 int64 i; 4 double d; 5 bytes s; 6 Tensor t; 8 *float floats;
        9 *double doubles; 10 *int64 ints; 11 *bytes strings; 12 *Tensor tensors; 16 int32 type; 17 *Attribute values;
        18 Sequence seq_info""",
    "Sequence": "1 bool is_dyn_len; 2 Attribute tuple_elem_item",
    "Tensor": """1 *int64 dims; 2 int32 data_type; 7 string name; 8 string doc_string; 9 bytes raw_data;
        12 bytes external_data; 13 string ref_key; 16 int32 compression_type""",
}


_CLASSES = message_classes("mindir", _MESSAGES)
ModelMessage, AttributeMessage = _CLASSES["Model"], _CLASSES["Attribute"]


class Kind(enum.IntEnum):
    """What an attribute holds. A number has the code of its dtype instead."""

    STRING = 8
    TENSOR = 17
    TENSORS = 19
    TUPLE = 20
    LIST = 21
    MEMORY_ORDER = 23
    OUTPUT_ORDER = 24
    NONE = 25
    FUNCTION = 27
    PARTIAL = 28
    CHOICE = 29
    SCALAR = 39


# A dtype has one code in tensors and attributes, and another where it is an operator's argument.
_CODES = {
    "bool": (9, 30),
    "int8": (3, 32),
    "int16": (5, 33),
    "int32": (6, 34),
    "int64": (7, 35),
    "uint8": (2, 37),
    "uint16": (4, 38),
    "uint32": (12, 39),
    "uint64": (13, 40),
    "float16": (10, 42),
    "float32": (1, 43),
    "float64": (11, 44),
    "complex64": (14, 51),
    "complex128": (15, 52),
}
TENSOR_CODES = {np.dtype(name): code for name, (code, _) in _CODES.items()}
ARGUMENT_CODES = {np.dtype(name): code for name, (_, code) in _CODES.items()}
TENSOR_DTYPES = {code: dtype for dtype, code in TENSOR_CODES.items()} | {17: np.dtype(np.float64)}
ARGUMENT_DTYPES = {code: dtype for dtype, code in ARGUMENT_CODES.items()}
