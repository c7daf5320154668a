"""The checks on the options that choose between a linear and an additive model, or shape the second."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shrinkage.checks import is_number, is_whole, one_of
from shrinkage.errors import InputError

MODELS = ("auto", "linear", "additive")
SHAPES = ("smooth", "steps")
MOST_PAIRS = 500


def check_additive_options(pairs: Any, monotone: Any, shape: Any) -> None:
    """Checks what can be checked before the columns are known."""
    if isinstance(pairs, str):
        one_of("pairs", pairs, ("auto",), "a count, a list of pairs of columns, or ")
    elif is_whole(pairs):
        if not 0 <= pairs <= MOST_PAIRS:
            raise InputError(f"pairs is {pairs}. Give a count from 0 to {MOST_PAIRS}, or 'auto'.")
    elif not np.iterable(pairs) or not all(map(_is_pair, pairs)):
        raise InputError(f"pairs is {pairs!r}. Give 'auto', a count, or a list such as [('age', 'town')].")
    if monotone is not None:
        if not isinstance(monotone, Mapping):
            raise InputError(f"monotone is {monotone!r}. Give a mapping such as {{'age': 1, 'price': -1}}.")
        for name, direction in monotone.items():
            if not (is_number(direction) and direction in (-1, 0, 1)):
                raise InputError(f"monotone is {direction!r} for {name!r}. Give 1 (rising) or -1 (falling).")
    for own in shape.values() if isinstance(shape, Mapping) else [shape]:
        one_of("shape", own, SHAPES, "a mapping from column to shape, or ")


def _is_pair(pair: Any) -> bool:
    return not isinstance(pair, str) and hasattr(pair, "__len__") and len(pair) == 2
