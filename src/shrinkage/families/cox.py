"""Proportional hazards. Its loss is no sum over rows: `partial_likelihood` evaluates it from risk sets."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families.base import Family, Target

# Times that agree to this share are tied, as under `timefix` in R's survival package.
_TIED = float(np.sqrt(np.finfo(float).eps))
# A time near zero can be a difference of typical ones, and then carries this share of their size in error.
_CANCELLED = 1e-12


def _rounding(times: Array, known: Array) -> Array:
    """How far each of `times` may be from another and still be tied, given the sorted `known` ones.

    Unlike R's, it is at most `_TIED` of the range, so that seconds since 1970 are not merged.
    """
    return np.maximum(_TIED * np.minimum(np.abs(times), np.ptp(known)), _CANCELLED * np.median(np.abs(known)))


def events_up_to(event_times: Array, times: Array) -> Array:
    """How many of the sorted `event_times` are before each of `times`, or tied with it."""
    if not len(event_times):
        return np.zeros(len(times), np.intp)
    return np.searchsorted(event_times, times + _rounding(times, event_times), "right")


class Ranks(NamedTuple):
    """The distinct pairs of a stratum and a time, in order, and each row's start and stop among them."""

    strata: Array
    times: Array
    start: Array
    stop: Array


@dataclass
class Survival:
    """Each row is at risk over (start, stop], among the rows of its stratum, a code from 0.

    Times that are equal but for rounding, whether starts or stops, become the least of them.
    """

    start: Array
    stop: Array
    strata: Array
    efron: bool = True

    def __post_init__(self) -> None:
        times = np.concatenate([self.start, self.stop], dtype=np.float64)
        finite = np.isfinite(times)
        known = np.unique(times[finite])
        if len(known) < 2 or (apart := np.diff(known) > _rounding(known[1:], known)).all():
            return
        kept = known[np.append(True, apart)]
        times[finite] = kept[np.searchsorted(kept, times[finite], "right") - 1]
        start, stop = np.split(times, 2)
        if (emptied := (start == stop) & (self.start < self.stop)).any():
            at = emptied.argmax()
            raise InputError(
                f"A row's start and stop, {float(self.start[at])!r} and {float(self.stop[at])!r}, are equal "
                "but for rounding, so it is never at risk. Fix or drop that row."
            )
        self.start, self.stop = start, stop

    @cached_property
    def ranks(self) -> Ranks:
        """Sorted once, for all the samples of these rows."""
        times, ranks = np.unique(np.concatenate([self.start, self.stop]), return_inverse=True)
        keys = np.arange(len(times))
        if self.strata.any():
            keys, ranks = np.unique(
                np.tile(self.strata, 2) * np.int64(len(times)) + ranks, return_inverse=True
            )
        strata, at = np.divmod(keys, max(len(times), 1))
        return Ranks(strata, times[at], *np.split(ranks, 2))

    def take(self, rows: Array) -> "Survival":
        """Some of the rows, with the ties that all of them gave."""
        some, ranks = copy(self), self.ranks
        some.ranks = ranks._replace(start=ranks.start[rows], stop=ranks.stop[rows])
        some.start, some.stop, some.strata = self.start[rows], self.stop[rows], self.strata[rows]
        return some


class Cox(Family):
    """y is 1 where a row ends in an event. The mean is the hazard relative to the baseline's."""

    name = "cox"
    error_name = "partial-likelihood deviance"
    error_scale = 2.0
    target = Target.SURVIVAL
    rowwise = False

    def mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, 700.0))

    def link(self, mean: Array) -> Array:
        return np.zeros_like(mean)

    def null_intercepts(self, y: Array, weights: Array, offset: Array | None = None) -> Array:
        return np.zeros(1)

    @staticmethod
    def terms(y: Any, eta: Any, shape: float) -> tuple[Any, Any, Any]:
        raise TypeError("The Cox loss is not a sum over rows.")

    @staticmethod
    def dual(y: Any, u: Any, shape: float) -> Any:
        raise TypeError("The Cox loss is not a sum over rows.")
