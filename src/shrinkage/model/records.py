"""Dataclasses as JSON objects. A field's annotation says how it is written, and checks it when read."""

import math
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

from shrinkage.arrays import Array
from shrinkage.model import json_arrays as arrays
from shrinkage.model.marks import NOT_SAVED, Labels, WithGaps
from shrinkage.spec.settings import Settings, read_settings, write_settings
from shrinkage.terms.encoding import Encoding
from shrinkage.terms.records import Damage

_NOT_FINITE = ("nan", "inf", "-inf")


class Form(NamedTuple):
    """`read` may raise whatever a value of the wrong shape makes Python raise."""

    expected: str
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _only(*kinds: type) -> Callable[[Any], Any]:
    def read(saved: Any) -> Any:
        if type(saved) not in kinds:
            raise TypeError
        return kinds[0](saved)

    return read


FORMS: dict[Any, Form] = {
    str: Form("text", str, _only(str)),
    bool: Form("true or false", bool, _only(bool)),
    int: Form("a whole number", int, _only(int)),
    float: Form(
        "a number",
        lambda value: float(value) if math.isfinite(value) else str(value),
        lambda saved: float(saved) if saved in _NOT_FINITE else _only(float, int)(saved),
    ),
    Array: Form("an array of finite numbers", arrays.write_numbers, arrays.read_numbers),
    WithGaps: Form("an array of numbers and nulls", arrays.write_with_gaps, arrays.read_with_gaps),
    Labels: Form("a type and its distinct values", arrays.write_labels, arrays.read_labels),
    Settings: Form("an object of options", write_settings, read_settings),
    Encoding: Form("an encoding", Encoding.to_dict, Encoding.from_dict),
}


def to_json(record: Any) -> dict[str, Any]:
    kind: type = type(record)
    return {name: form.write(getattr(record, name)) for name, form in _forms(kind).items()}


def from_json(kind: Any, saved: Any) -> Any:
    """A field with a default may be absent, so a file from before that field still loads."""
    forms, values = _forms(kind), {}
    for name, value in _only(dict)(saved).items():
        if name not in forms:
            raise Damage(f"it has the unknown key {name[:40]!r}")
        try:
            values[name] = forms[name].read(value)
        except Damage:
            raise
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, MemoryError):
            raise Damage(f"{name!r} must be {forms[name].expected}") from None
    for field in fields(kind):
        if field.name not in values and field.default is MISSING and field.default_factory is MISSING:
            raise Damage(f"{field.name!r} is missing")
    return kind(**values)


@cache
def _forms(kind: Any) -> dict[str, Form]:
    hints = get_type_hints(kind, localns={"Encoding": Encoding}, include_extras=True)
    return {field.name: _form(hints[field.name]) for field in fields(kind) if field.metadata != NOT_SAVED}


def _form(hint: Any) -> Form:
    if hint in FORMS:
        return FORMS[hint]
    if is_dataclass(hint):
        return Form("an object", to_json, lambda saved: from_json(hint, saved))
    parts = get_args(hint)
    if get_origin(hint) is tuple and parts[1:] == (...,):
        item = _form(parts[0])
        return Form(
            f"a list, each {item.expected}",
            lambda values: [item.write(value) for value in values],
            lambda saved: tuple(item.read(value) for value in _only(list)(saved)),
        )
    if parts[1:] == (NoneType,):
        present = _form(parts[0])
        return Form(
            f"{present.expected}, or null",
            lambda value: None if value is None else present.write(value),
            lambda saved: None if saved is None else present.read(saved),
        )
    raise NotImplementedError(f"A field of the type {hint} needs an entry in FORMS.")
