"""The options that a model was fitted with, as plain values that its file can hold."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

Settings = Annotated[dict[str, Any], "settings"]
# The deepest option is feature_groups: a mapping, to lists, of names.
_MOST_DEPTH = 3


@dataclass(frozen=True)
class Unsaved:
    """Stands for an option that was code or rows, such as a splitter. `kind` names its type."""

    kind: str


def plain(value: Any) -> Any:
    """A copy made of numbers, text, lists and dicts; `Unsaved` if there is none."""
    if value is None or type(value) in (str, int, float, bool, Unsaved):
        return value
    try:
        return _plain(value, _MOST_DEPTH)
    except TypeError:
        return Unsaved(type(value).__name__)


def _plain(value: Any, depth: int) -> Any:
    if isinstance(value, Mapping) or (hasattr(value, "iloc") and value.index.dtype.kind == "O"):
        return {_plain(key, 0): _plain(item, depth - 1) for key, item in value.items()}
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if depth <= 0 or isinstance(value, bytes):
        raise TypeError
    return [_plain(item, depth - 1) for item in value]


def write_settings(settings: Settings) -> dict[str, Any]:
    return {name: _write(value) for name, value in settings.items()}


def read_settings(saved: Any) -> Settings:
    return {name: _read(value, _MOST_DEPTH) for name, value in saved.items()}


def _write(value: Any) -> Any:
    """JSON has no infinity, and its keys are only text."""
    if isinstance(value, Unsaved):
        return {"unsaved": value.kind}
    if isinstance(value, dict):
        return {"pairs": [[_write(key), _write(item)] for key, item in value.items()]}
    if isinstance(value, list):
        return [_write(item) for item in value]
    return {"number": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _read(saved: Any, depth: int) -> Any:
    if not isinstance(saved, list | dict):
        return saved
    match saved:
        case {"unsaved": str(kind)}:
            return Unsaved(kind)
        case {"number": str(text)}:
            return float(text)
        case {"pairs": list(pairs)} if depth:
            return {_read(key, 0): _read(item, depth - 1) for key, item in pairs}
        case list() if depth:
            return [_read(item, depth - 1) for item in saved]
    raise TypeError
