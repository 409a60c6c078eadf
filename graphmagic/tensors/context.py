"""The settings of the process: the mode, the optimisation level, and how strict the syntax is."""

import os
import warnings
from dataclasses import dataclass
from typing import Any

from graphmagic.executor.options import LEVELS

GRAPH_MODE, PYNATIVE_MODE = 0, 1
STRICT, COMPATIBLE, LAX = 0, 1, 2
SYNTAX_VARIABLE = "MS_DEV_JIT_SYNTAX_LEVEL"

_SYNTAX_LEVELS = {"STRICT": STRICT, "COMPATIBLE": COMPATIBLE, "LAX": LAX}
_CHOICES: dict[str, tuple[Any, ...]] = {
    "mode": (GRAPH_MODE, PYNATIVE_MODE),
    "device_target": ("CPU", "GPU", "Ascend"),
    "jit_level": LEVELS,
    "jit_syntax_level": (STRICT, COMPATIBLE, LAX),
}
# MindSpore's settings for devices and debugging. They are remembered, and change nothing.
_INERT = (
    *("device_id", "max_call_depth", "max_device_memory", "save_graphs", "save_graphs_path", "pynative_synchronize"),
    *("enable_graph_kernel", "enable_compile_cache", "ascend_config", "gpu_config", "deterministic"),
)

settings: dict[str, Any] = {"mode": PYNATIVE_MODE, "device_target": "CPU", "jit_level": "auto", "jit_syntax_level": LAX}
_announced_devices: set[str] = set()


def _require_setting(name: str) -> None:
    if name not in _CHOICES and name not in _INERT:
        raise ValueError(f"there is no setting {name!r}; the settings are {', '.join(_CHOICES)} and jit_config")


def _checked(name: str, value: Any) -> Any:
    value = _SYNTAX_LEVELS.get(value, value) if name == "jit_syntax_level" else value
    _require_setting(name)
    if name in _CHOICES and value not in _CHOICES[name]:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, _CHOICES[name]))}, not {value!r}")
    return value


def set_context(**changes: Any) -> None:
    """Set `mode`, `device_target`, `jit_level`, `jit_syntax_level`, or `jit_config={"jit_level": ...}`."""
    changes |= changes.pop("jit_config", {})
    settings.update({name: _checked(name, value) for name, value in changes.items()})
    device = settings["device_target"]
    if device != "CPU" and device not in _announced_devices:
        _announced_devices.add(device)
        warnings.warn(f"device_target is {device}, but graphmagic runs on the CPU", stacklevel=2)


def get_context(attr_key: str) -> Any:
    if attr_key == "jit_config":
        return {"jit_level": settings["jit_level"]}
    _require_setting(attr_key)
    return settings.get(attr_key)


@dataclass(frozen=True, init=False)
class JitConfig:
    """The settings of one function or Cell. One that is left empty comes from the context."""

    jit_level: str
    jit_syntax_level: int | None

    def __init__(
        self, jit_level: str = "", exc_mode: str = "auto", jit_syntax_level: object = "", **backend: object
    ) -> None:
        syntax = None if jit_syntax_level in ("", None) else _checked("jit_syntax_level", jit_syntax_level)
        vars(self).update(jit_level=jit_level and _checked("jit_level", jit_level), jit_syntax_level=syntax)

    def is_strict(self) -> bool:
        if self.jit_syntax_level is not None:
            return self.jit_syntax_level == STRICT
        return os.environ.get(SYNTAX_VARIABLE, "").strip() == "0" or settings["jit_syntax_level"] == STRICT


DEFAULT_CONFIG = JitConfig()
