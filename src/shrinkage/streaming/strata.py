"""Folds that give each its share of a scarce class.

A unit is what goes to a fold as a whole: a row, or a group. The first pass lists the units of each
class while they are few. Those are then dealt out in turn, and all others keep their random folds.
"""

from dataclasses import dataclass, field

import numpy as np

from shrinkage.arrays import Array
from shrinkage.streaming.positions import scramble

# With more units than this, chance alone gives each of ten folds its share to within about 4%.
FEW_UNITS = 5000


@dataclass(frozen=True)
class Scarce:
    """For each class so far, its sorted units, or None once they are many."""

    units: dict[int, Array | None] = field(default_factory=dict)

    @classmethod
    def of(cls, classes: Array, units: Array, distinct: bool) -> "Scarce":
        """Class −1 is not listed. `distinct` says that no two rows share a unit, which spares a sort."""
        found: dict[int, Array | None] = {}
        for code, count in enumerate(np.bincount(classes + 1)[1:].tolist()):
            if count:
                found[code] = None if distinct and count > FEW_UNITS else _if_few(units[classes == code])
        return cls(found)

    def __add__(self, other: "Scarce") -> "Scarce":
        units = self.units | other.units
        for code in self.units.keys() & other.units.keys():
            ours, theirs = self.units[code], other.units[code]
            units[code] = None if ours is None or theirs is None else _if_few(np.append(ours, theirs))
        return Scarce(units)

    def deal(self, count: int, seed: int) -> "Deal | None":
        """The rarest class goes first. A class's only unit gets fold `count`, which is never held out."""
        listed = [own for _, own in sorted(self.units.items()) if own is not None]
        if not listed:
            return None
        listed.sort(key=len)
        order = np.concatenate([own[np.argsort(scramble(own, seed))] for own in listed])
        units, first = np.unique(order, return_index=True)
        folds = np.argsort(np.argsort(first)) % count
        folds[first < sum(len(own) == 1 for own in listed)] = count
        return Deal(units, folds)


def _if_few(units: Array) -> Array | None:
    units = np.unique(units)
    return units if len(units) <= FEW_UNITS else None


@dataclass(frozen=True)
class Deal:
    """Sorted units, and the fold of each."""

    units: Array
    folds: Array

    def applied(self, units: Array, folds: Array) -> Array:
        at = np.minimum(np.searchsorted(self.units, units), len(self.units) - 1)
        return np.where(self.units[at] == units, self.folds[at], folds)
