"""Column records as plain JSON values, and the checks on reading them back."""

import sys
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from shrinkage.errors import InputError
from shrinkage.terms.encoders import CategoryColumn, Column, DateColumn, LeftOutColumn, NumberColumn

_KINDS: dict[str, Any] = {
    kind.kind: kind for kind in (NumberColumn, DateColumn, CategoryColumn, LeftOutColumn)
}
_FIELDS = {name: [field.name for field in fields(kind)] for name, kind in _KINDS.items()}


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _are_levels(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_text, value)) and len(set(value)) == len(value) > 1


_CHECKS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "name": (_is_text, "text"),
    "mean": (
        lambda value: type(value) in (int, float) and abs(value) <= sys.float_info.max,
        "a finite number",
    ),
    "n_missing": (lambda value: type(value) is int and value >= 0, "a count"),
    "decimal": (lambda value: value in (None, ".", ","), "'.', ',' or null"),
    "unit": (_is_text, "text"),
    "day_first": (lambda value: value is None or type(value) is bool, "true, false or null"),
    "levels": (_are_levels, "a list of two or more distinct texts"),
    "has_reference": (lambda value: type(value) is bool, "true or false"),
    "shares": (
        lambda value: isinstance(value, list) and all(type(x) in (int, float) and 0 <= x <= 1 for x in value),
        "a list of numbers from 0 to 1",
    ),
    "merged": (lambda value: isinstance(value, list) and all(map(_is_text, value)), "a list of texts"),
    "reason": (_is_text, "text"),
}


class Damage(InputError):
    """What is wrong with a saved value, as a clause. The reader of the file adds its name and the remedy."""


def to_record(column: Column) -> dict[str, Any]:
    record = {"kind": column.kind} | {name: getattr(column, name) for name in _FIELDS[column.kind]}
    return {key: list(value) if isinstance(value, tuple) else value for key, value in record.items()}


def from_record(record: Any, position: int) -> Column:
    kind = record.get("kind") if isinstance(record, dict) else None
    if not isinstance(kind, str) or kind not in _KINDS:
        raise Damage(f"column {position + 1} has no known 'kind'")
    if kind == CategoryColumn.kind:
        record = {"shares": [], "merged": []} | record
    if record.keys() != {"kind", *_FIELDS[kind]}:
        raise Damage(f"column {position + 1} must have exactly the keys {['kind', *_FIELDS[kind]]}")
    for name in _FIELDS[kind]:
        is_valid, expected = _CHECKS[name]
        if not is_valid(record[name]):
            raise Damage(f"{name!r} of column {position + 1} must be {expected}")
    if record.get("shares") and len(record["shares"]) != len(record["levels"]) - record["has_reference"]:
        raise Damage(f"'shares' of column {position + 1} must have a number for each indicator")
    values = [record[name] for name in _FIELDS[kind]]
    return _KINDS[kind](*(tuple(value) if isinstance(value, list) else value for value in values))
