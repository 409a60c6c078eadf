"""The tensor API as an extension of the builder of whole calls."""

from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.extension import Extension
from graphmagic.tensors.parameter import ParameterTuple
from graphmagic.tensors.rules import functions, objects
from graphmagic.tensors.table import Primitive

TENSORS = Extension[Evaluator](
    tuple_classes=(ParameterTuple,),
    compared_classes=(Primitive,),
    call=functions.call,
    inlines=objects.inlines,
    instantiates=objects.instantiates,
    adopt=objects.adopt,
    call_method=objects.call_method,
    attribute=objects.attribute,
    set_attribute=objects.set_attribute,
    item=objects.item,
    set_item=objects.set_item,
    operate=objects.operate,
    update=objects.update,
    equals=objects.equals,
    as_bool=objects.as_bool,
    as_index=objects.as_index,
)
