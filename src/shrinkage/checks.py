"""Tests of one option's value."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import TypeGuard

from shrinkage.errors import InputError, did_you_mean


def is_number(value: object) -> bool:
    return isinstance(value, float | int | Real) and not isinstance(value, bool)


def is_whole(value: object) -> TypeGuard[int]:
    return isinstance(value, Integral) and not isinstance(value, bool)


def one_of(name: str, value: object, choices: Sequence[str], other: str = "") -> None:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise InputError(
            f"{name} is {value!r}.{did_you_mean(str(value), choices)} Give {other}one of {listed}."
        )
