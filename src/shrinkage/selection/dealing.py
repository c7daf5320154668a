"""The one rule that deals rows to random folds, whether they come at once or a block at a time.

A unit is what goes to a fold whole: a row, known by its position, or a group of rows, known by a hash.
A stratum is a class, or the rows with and without an event or a count. A `Census` lists each stratum's
units while they are few. `FoldRule` deals those out evenly, and gives any other unit the fold that its
own number decides, so it needs no memory for the rows.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from heapq import heapreplace
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families import Family, Target

# With more units than this, chance alone gives each of ten folds its share to within about 4%.
FEW_UNITS = 5000
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIXING = np.array([(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)], np.uint64)


def scramble(numbers: Array, seed: int = 0) -> Array:
    """SplitMix64: 64 well-mixed bits for each whole number. Zero stays zero under the seed 0."""
    bits = numbers.astype(np.uint64, copy=False) * _GOLDEN
    if seed:
        bits += np.uint64(seed)
    shifted = np.empty_like(bits)
    for shift, factor in _MIXING:
        bits ^= np.right_shift(bits, shift, out=shifted)
        bits *= factor
    bits ^= np.right_shift(bits, np.uint64(31), out=shifted)
    return bits


def lottery(positions: Array) -> Array:
    """A number from 0 to 1 for each row. The rows with the smallest are an even sample of them all."""
    return (positions.astype(np.uint64) * _GOLDEN >> np.uint64(11)).view(np.int64) * 2.0**-53


def strata_of(family: Family, y: Array) -> Array:
    """Each row's stratum, from y of shape (outputs, rows)."""
    if family.target in (Target.REAL, Target.POSITIVE):
        return np.zeros(y.shape[1], np.intp)
    return y.argmax(0) if len(y) > 1 else (y[0] > 0).astype(np.intp)


def group_units(labels: Sequence[Any]) -> tuple[Array, dict[int, str]]:
    """The unit of each group's label, and the label of each unit. 1, 1.0 and "1" are one group."""
    from shrinkage.columns.levels import level_text  # Late, since plain arrays need no Polars.

    texts = [level_text(label) for label in labels]
    encoded = (text.encode(errors="surrogatepass") for text in texts)
    units = [crc32(text) << 31 ^ crc32(text[::-1]) for text in encoded]
    return np.array(units, np.int64), dict(zip(units, texts, strict=True))


class Units(NamedTuple):
    """Sorted, distinct units, and the number of rows in each."""

    units: Array
    sizes: Array


@dataclass(frozen=True)
class Census:
    """The units of each stratum among some rows. Censuses of different rows add up.

    Attributes:
        most: The most units that a stratum lists. One with more has None.
        labels: The label of each listed group.
    """

    most: int
    strata: dict[int, Units | None]
    labels: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, strata: Array, units: Array, count: int, labels: dict[int, str] | None = None) -> "Census":
        """`labels` is None where each row is its own unit, in rising order. `count` is the folds wanted."""
        most, found = max(FEW_UNITS, count), dict[int, Units | None]()
        for stratum, rows in enumerate(np.bincount(strata).tolist()):
            if rows and labels is None:
                found[stratum] = Units(units[strata == stratum], np.ones(rows, int)) if rows <= most else None
            elif rows:
                own = Units(*np.unique(units[strata == stratum], return_counts=True))
                found[stratum] = own if len(own.units) <= most else None
        return cls._with_listed_labels(most, found, labels or {})

    @classmethod
    def _with_listed_labels(
        cls, most: int, strata: dict[int, Units | None], labels: dict[int, str]
    ) -> "Census":
        listed = (unit for own in strata.values() if own and labels for unit in own.units.tolist())
        return cls(most, strata, {unit: labels[unit] for unit in listed})

    def __add__(self, other: "Census") -> "Census":
        strata = self.strata | other.strata
        for stratum in self.strata.keys() & other.strata.keys():
            ours, theirs = self.strata[stratum], other.strata[stratum]
            both = _merged([ours, theirs]) if ours and theirs else None
            strata[stratum] = both if both and len(both.units) <= self.most else None
        return self._with_listed_labels(self.most, strata, self.labels | other.labels)


def _merged(parts: Sequence[Units]) -> Units:
    units, at = np.unique(np.concatenate([part.units for part in parts]), return_inverse=True)
    return Units(units, np.bincount(at, np.concatenate([part.sizes for part in parts])).astype(int))


_NO_UNITS = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class FoldRule:
    """Gives each unit a fold below `count`, or `count` itself if it is never held out.

    Attributes:
        grouped: Whether the units are hashes of groups, and not positions of rows.
        units: Those that were dealt out, sorted.
        folds: The fold of each of them.
        names: The label of each fold, where each is one group.
    """

    count: int
    seed: int = 0
    grouped: bool = False
    units: Array = field(default_factory=lambda: _NO_UNITS)
    folds: Array = field(default_factory=lambda: _NO_UNITS)
    names: tuple[str, ...] = ()

    @classmethod
    def by_chance(cls, count: int, rng: np.random.Generator, grouped: bool) -> "FoldRule":
        """The rule where every stratum has many units. `rng` is left as it was."""
        return cls(count, int(deepcopy(rng.bit_generator).random_raw()), grouped)

    @classmethod
    def of(
        cls, census: Census, family: Family, count: int | None, rng: np.random.Generator, grouped: bool
    ) -> "FoldRule":
        """A `count` of None makes each group a fold, even one that training cannot do without."""
        listed = {stratum: own for stratum, own in sorted(census.strata.items()) if own}
        complete = len(listed) == len(census.strata)
        if count is None and not complete:
            raise InputError(
                f"The column of folds has over {census.most:,} labels. Pass it as groups, with a count as cv."
            )
        if not listed:
            return cls.by_chance(count or 1, rng, grouped)
        units, sizes = _merged(list(listed.values())) if len(listed) > 1 else next(iter(listed.values()))
        # Each unit's stratum; for a group, that of its rows which has the fewest units.
        strata, needed = np.zeros(len(units), np.intp), np.zeros(len(units), bool)
        for stratum, own in sorted(listed.items(), key=lambda item: -item[1].sizes.sum()):
            at = np.searchsorted(units, own.units)
            strata[at] = stratum
            # Without its only unit a class could not be predicted. Zero counts and censoring are no class.
            needed[at] |= len(at) == 1 and (family.has_classes or stratum == 1) and count is not None
        if complete and (len(units) < 2 or needed.all() or (not grouped and np.sum(~needed) < 2)):
            raise InputError(_too_few_units(len(units), grouped))
        count = min(count or len(units), int(np.sum(~needed))) if complete else count or 1
        seed = 0 if complete else cls.by_chance(count, rng, grouped).seed
        names: tuple[str, ...] = ()
        folds, free = np.full(len(units), count), np.flatnonzero(~needed)
        if complete and census.labels and count == len(free):
            from shrinkage.columns.levels import in_order

            label_of = [census.labels[unit] for unit in units[free].tolist()]
            names = tuple(in_order(label_of))
            places = {label: place for place, label in enumerate(names)}
            folds[free] = [places[label] for label in label_of]
        elif grouped:
            rows = np.array([listed[s].sizes.sum() if s in listed else 0 for s in range(max(listed) + 1)])
            order = np.lexsort((rng.permutation(len(units)), -sizes, strata, rows[strata]))
            order = order[~needed[order]]
            folds[order] = _to_lightest_fold(strata[order].tolist(), sizes[order].tolist(), count)
        else:
            order = rng.permutation(len(units))
            order = order[np.argsort(strata[order], kind="stable")]
            folds[order[~needed[order]]] = np.arange(len(free)) % count
        return cls(count, seed, grouped, units, folds, names)

    def folds_of(self, units: Array) -> Array:
        """The fold of each unit. Positions of rows must be in rising order."""
        if not len(self.units):
            return self._undealt(units)
        at = np.minimum(np.searchsorted(self.units, units), len(self.units) - 1)
        dealt = self.units[at] == units
        return self.folds[at] if dealt.all() else np.where(dealt, self.folds[at], self._undealt(units))

    def _undealt(self, units: Array) -> Array:
        if self.count == 1:
            return np.zeros(len(units), np.intp)
        if self.grouped:
            return (scramble(units, self.seed) % np.uint64(self.count)).astype(np.intp)
        # Each run of `count` rows goes to all the folds, from a random first one, which keeps them equal.
        runs = np.arange(units[0] // self.count, units[-1] // self.count + 1)
        firsts = (scramble(runs, self.seed) % np.uint64(self.count)).astype(np.intp)
        turns = np.lib.stride_tricks.sliding_window_view(np.tile(np.arange(self.count), 2), self.count)
        return turns[firsts].ravel().take(units - runs[0] * self.count)

    def same_as(self, other: "FoldRule") -> bool:
        settings = (self.count, self.seed, self.grouped) == (other.count, other.seed, other.grouped)
        return (
            settings and np.array_equal(self.units, other.units) and np.array_equal(self.folds, other.folds)
        )


def _to_lightest_fold(strata: list[int], sizes: list[int], count: int) -> list[int]:
    """Gives each group in turn to the fold with the fewest rows of its stratum, and then in all."""
    folds, current = [], None
    loads = [(0, 0, fold) for fold in range(count)]  # A heap of (rows of this stratum, all rows, fold).
    for stratum, size in zip(strata, sizes, strict=True):
        if stratum != current:
            current, loads = stratum, sorted((0, total, fold) for _, total, fold in loads)
        own, total, fold = loads[0]
        heapreplace(loads, (own + size, total + size, fold))
        folds.append(fold)
    return folds


def _too_few_units(units: int, grouped: bool) -> str:
    if not grouped:
        return f"Cross-validation needs more rows than n_samples={units} to hold some out. Give a lam."
    if units < 2:
        return "All rows are in one group, so none can be held out. Give two groups or more."
    return "Each group is the only one with some class, so none can be held out. Use other groups."
