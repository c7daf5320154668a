"""The columns of X that an option such as `of` or `force_in` names."""

from typing import Any

import numpy as np

from shrinkage.checks import is_whole
from shrinkage.columns.names import find_position
from shrinkage.errors import InputError
from shrinkage.terms.terms import Terms


def positions_of(terms: Terms, keys: Any, option: str) -> list[int]:
    """The distinct positions of a name, a position, a list of them or a boolean mask, in the order given."""
    if np.ndim(keys) == 0 and not isinstance(keys, set | range):
        keys = [] if keys is None else [keys]
    keys, count = list(keys), len(terms.starts) - 1
    if not (keys and all(isinstance(key, bool | np.bool_) for key in keys)):
        return list(dict.fromkeys(_position(terms, key, option) for key in keys))
    if len(keys) != count:
        raise InputError(f"{option} marks {len(keys)} columns, but X has {count}. Give one for each.")
    return np.flatnonzero(keys).tolist()


def _position(terms: Terms, key: Any, option: str) -> int:
    """A table's name wins over a position, and a feature's name stands for its column."""
    names = terms.encoding.names if terms.encoding else ()
    if is_whole(key) and 0 <= key < len(names) and str(key) not in names:
        return int(key)
    features = terms.named(key, option)
    return int(terms.origins[features[0]]) if len(features) else find_position(list(names), str(key))
