"""Saves a network's Parameters, and puts them back."""

import collections
import os
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from graphmagic.formats.checkpoints import Contents, read_checkpoint, write_checkpoint
from graphmagic.formats.errors import FormatError
from graphmagic.formats.files import with_suffix, write_atomically
from graphmagic.tensors.cell import Cell
from graphmagic.tensors.parameter import Parameter
from graphmagic.tensors.tensor import Tensor

FileName = str | os.PathLike[str]


def _named(net: Cell) -> dict[str, Parameter]:
    """As in MindSpore, a Parameter of an inner Cell goes by its attributes, and any other by its name."""
    found = net.parameters_dict()
    names = [path if "." in path else each.name for path, each in found.items()]
    return dict(zip(names, found.values(), strict=True)) if len(set(names)) == len(names) else found


def save_checkpoint(
    save_obj: Cell | Mapping[str, object] | Sequence[Mapping[str, Any]],
    ckpt_file_name: FileName,
    *,
    append_dict: Mapping[str, object] | None = None,
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = True,
) -> None:
    """Write a Cell's Parameters, a dict of Tensors, or a list of `{"name": ..., "data": ...}`.

    `append_dict` adds numbers, strings or Tensors. `choice_func` picks by name. A checksum is always written.
    """
    if not isinstance(save_obj, Cell | Mapping | list | tuple):
        raise TypeError(f"save_checkpoint takes a Cell, a dict or a list, not {type(save_obj).__name__}")
    if not os.path.basename(ckpt_file_name):
        raise ValueError(f"{os.fspath(ckpt_file_name)!r} names no file")
    given = _named(save_obj) if isinstance(save_obj, Cell) else save_obj
    pairs = given.items() if isinstance(given, Mapping) else [(each["name"], each["data"]) for each in given]
    pairs = [pair for pair in pairs if choice_func is None or choice_func(pair[0])]
    contents: Contents = {}
    for name, value in [*pairs, *(append_dict or {}).items()]:
        if not isinstance(name, str) or name in contents:
            raise ValueError(f"each value needs a string of its own as its name, unlike {name!r}")
        contents[name] = value if isinstance(value, str) else Tensor(value).asnumpy()
    write_atomically(with_suffix(ckpt_file_name, "ckpt"), write_checkpoint(contents))


def load_checkpoint(
    ckpt_file_name: FileName,
    net: Cell | None = None,
    strict_load: bool = False,
    *,
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = True,
) -> dict[str, Parameter | str]:
    """Return what a checkpoint holds by name, and load it into `net` if one is given.

    Raises `FormatError` for a damaged file. A checksum is always checked.
    """
    path = Path(ckpt_file_name) if os.path.exists(ckpt_file_name) else with_suffix(ckpt_file_name, "ckpt")
    try:
        contents = read_checkpoint(path)
    except FormatError as error:
        raise FormatError(f"cannot load {path.name!r}: {error}") from None
    chosen = {name: value for name, value in contents.items() if choice_func is None or choice_func(name)}
    loaded = {name: value if isinstance(value, str) else Parameter(value, name) for name, value in chosen.items()}
    if net is not None and (missing := load_param_into_net(net, loaded, strict_load)[0]):
        warnings.warn(f"{path.name!r} has no value for {', '.join(missing)}", stacklevel=2)
    return loaded


def load_param_into_net(
    net: Cell, parameter_dict: Mapping[str, object], strict_load: bool = False
) -> tuple[list[str], list[str]]:
    """Return the names of the Parameters that got no value, and of the values that were not used.

    Unless `strict_load`, floats of another width are converted, and names may all have one prefix more than the net's.
    If any value does not fit, nothing is changed.
    """
    if not isinstance(net, Cell) or not isinstance(parameter_dict, Mapping):
        raise TypeError("load_param_into_net takes a Cell, and a dict such as load_checkpoint gives")
    wanted = _named(net)
    prefix = "" if strict_load else _best_prefix(wanted, parameter_dict)
    found = {name: Tensor(parameter_dict[prefix + name]) for name in wanted if prefix + name in parameter_dict}
    for name, new in found.items():
        old = wanted[name]
        converts = not strict_load and old.dtype.kind == new.dtype.kind
        if (old.shape != new.shape and not old.size == new.size == 1) or (old.dtype != new.dtype and not converts):
            raise ValueError(f"{name} is {old.dtype} of shape {old.shape}, not {new.dtype} of shape {new.shape}")
    for name, new in found.items():
        wanted[name].set_data(new.reshape(wanted[name].shape))
    used = {prefix + name for name in found}
    return [name for name in wanted if name not in found], [name for name in parameter_dict if name not in used]


def _best_prefix(wanted: Collection[str], given: Collection[str]) -> str:
    """A network that was saved inside another has that one's attribute before each name."""
    if any(name in given for name in wanted):
        return ""
    prefixes = collections.Counter(
        key[: end + 1] for key in given for end, x in enumerate(key) if x == "." and key[end + 1 :] in wanted
    )
    whole = [prefix for prefix, count in prefixes.items() if count == len(wanted)]
    return min(whole, key=len, default="")
