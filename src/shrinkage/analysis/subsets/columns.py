"""From the user's columns, forced in, forced out or open, to the groups that a search moves."""

from typing import Any

import numpy as np

from shrinkage.analysis.subsets.fits import Candidates
from shrinkage.api.memory_engine import InMemoryEngine
from shrinkage.arrays import Array
from shrinkage.checks import is_whole
from shrinkage.errors import InputError
from shrinkage.terms.penalties import read_factors


class Columns:
    """The user's columns: which are `forced` in, and which are `open` to the search, as its groups."""

    def __init__(self, prepared: InMemoryEngine, penalty_factor: Any, force_in: Any, force_out: Any) -> None:
        data, encoding, p = prepared.data, prepared.terms.encoding, prepared.data.n_features
        self.names = encoding.names if encoding else tuple(f"x{j}" for j in range(p))
        self._terms, self._owner = prepared.terms, prepared.terms.origins
        factors = read_factors(prepared.terms, penalty_factor)
        inside, outside = self._mask("force_in", force_in), self._mask("force_out", force_out)
        if (inside & outside).any():
            name = self.names[(inside & outside).argmax()]
            raise InputError(f"Column {name!r} is in both force_in and force_out. Leave it in only one.")
        factors[outside[self._owner]] = np.inf
        inside[self._owner[factors == 0]] = True
        factors[inside[self._owner]] = 0
        kept = np.arange(p) if data.kept is None else data.kept
        self.factors, self.forced = factors[kept], np.flatnonzero(inside)
        columns = np.flatnonzero((self.factors > 0) & (self.factors < np.inf))
        self.open, starts = np.unique(self._owner[kept[columns]], return_index=True)
        levels = [encoding.features_of(name) for name in encoding.categories] if encoding else []
        self.candidates = Candidates(
            columns,
            np.append(starts, len(columns)),
            np.flatnonzero(self.factors == 0),
            tuple(own for own in levels if len(own) > 1 and np.isfinite(self.factors[own]).all()),
        )

    def _mask(self, option: str, keys: Any) -> Array:
        mask = np.zeros(len(self.names), bool)
        if np.ndim(keys) == 0 and not isinstance(keys, set | range):
            keys = [] if keys is None else [keys]
        keys = list(keys)
        if keys and all(isinstance(key, bool | np.bool_) for key in keys):
            if len(keys) != len(mask):
                raise InputError(
                    f"{option} marks {len(keys)} columns, but X has {len(mask)}. Give one for each."
                )
            return np.array(keys)
        for key in keys:
            is_name = self._terms.encoding and str(key) in self.names
            if is_whole(key) and 0 <= key < len(mask) and not is_name:
                mask[key] = True
            else:
                mask[self._owner[self._terms.named(key, option)]] = True
        return mask

    def room(self, option: str, size: int | None) -> int | None:
        """The groups that a size leaves beside the forced columns."""
        if size is None:
            return None
        low, high = len(self.forced), len(self.forced) + len(self.open)
        if not (is_whole(size) and size >= low and (size <= high or option == "max_features")):
            raise InputError(
                f"{option} is {size!r}. Give a whole number from {low} (forced in) to {high:,} (usable)."
            )
        return int(size) - low

    def positions(self, groups: Any) -> tuple[int, ...]:
        return (*self.forced.tolist(), *self.open[list(groups)].tolist())
