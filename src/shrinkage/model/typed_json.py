"""A dataclass's fields as JSON values. msgspec converts each, and checks it, by its annotation."""

import math
from collections.abc import Callable
from dataclasses import MISSING, fields
from functools import cache
from typing import Any, NamedTuple, get_type_hints

import msgspec
import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.model import json_arrays as arrays
from shrinkage.model.json_terms import read_terms, write_terms
from shrinkage.model.marks import NOT_SAVED, Labels, WithGaps
from shrinkage.spec.settings import Settings, read_settings, write_settings
from shrinkage.terms.terms import Terms

# What a value of the wrong shape makes the readers raise.
_MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, MemoryError)


class Damage(InputError):
    """What is wrong with a saved value, as a clause. The reader of the file adds its name and the remedy."""


class _Codec(NamedTuple):
    expected: str
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


# The annotations that msgspec cannot tell apart, or whose JSON is not their fields.
_CODECS: dict[Any, _Codec] = {
    Array: _Codec("an array of finite numbers", arrays.write_numbers, arrays.read_numbers),
    Array | None: _Codec("an array of finite numbers", arrays.write_numbers, arrays.read_numbers),
    WithGaps | None: _Codec("an array of numbers and nulls", arrays.write_with_gaps, arrays.read_with_gaps),
    Labels | None: _Codec("a type and its distinct values", arrays.write_labels, arrays.read_labels),
    Settings: _Codec("an object of options", write_settings, read_settings),
    Terms: _Codec("the model's terms", write_terms, read_terms),
}


def to_json(record: Any) -> dict[str, Any]:
    kind: type = type(record)
    return {name: _write(getattr(record, name), hint) for name, hint in _hints(kind).items()}


def from_json(kind: Any, saved: dict[str, Any]) -> Any:
    """The record that `to_json` was given. A field with a default may be absent."""
    hints = _hints(kind)
    if unknown := saved.keys() - hints.keys():
        raise Damage(f"it has the unknown key {min(unknown)[:40]!r}")
    for field in fields(kind):
        if field.name not in saved and field.default is MISSING and field.default_factory is MISSING:
            raise Damage(f"{field.name!r} is missing")
    return kind(**{name: _read(name, value, hints[name]) for name, value in saved.items()})


@cache
def _hints(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in fields(kind) if field.metadata != NOT_SAVED}


def _write(value: Any, hint: Any) -> Any:
    if hint in _CODECS:
        return None if value is None else _CODECS[hint].write(value)
    # Converting first writes a float that was given as 1 as 1.0, just as it will be read.
    return _spell_non_finite(_to_builtins(_convert(_to_builtins(value), hint)))


def _read(name: str, saved: Any, hint: Any) -> Any:
    codec = _CODECS.get(hint)
    try:
        if codec is None or (saved is None and hint == hint | None):
            return _convert(saved, hint)
        return codec.read(saved)
    except (msgspec.ValidationError, InputError) as error:
        expected = codec.expected if codec else "of its own type"
        raise Damage(f"{name!r} must be {expected} ({' '.join(str(error).split())[:200]})") from None
    except _MALFORMED:
        raise Damage(f"{name!r} must be {codec.expected if codec else 'of its own type'}") from None


def _to_builtins(value: Any) -> Any:
    def from_numpy(value: Any) -> Any:
        return value.item() if isinstance(value, np.generic) else arrays.write_numbers(value)

    return msgspec.to_builtins(value, enc_hook=from_numpy)


def _convert(saved: Any, hint: Any) -> Any:
    # Not strict, so that the texts "nan" and "inf" are read as floats.
    return msgspec.convert(saved, hint, strict=False, dec_hook=lambda _, value: arrays.read_numbers(value))


def _spell_non_finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _spell_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spell_non_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
