"""Sums over risk sets, and their transpose, for each row of x.

Row i is at risk at the event times first[i] ≤ k < last[i], and `time`[i] is that of its own event, or
the spare last slot. `fresh` marks the first time of each stratum, where running sums start again.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from shrinkage import elementwise
from shrinkage.arrays import Array
from shrinkage.kernels import transcendental  # noqa: F401  Gives lanes their exp and log.
from shrinkage.kernels.jit import index, kernel
from shrinkage.kernels.lanes import WIDTH, load, store

# Below this many entries NumPy is quick enough to spare a compilation.
_FEW = 1 << 14


@cache
def _mapper(function: Callable[..., Any]) -> Any:
    def apply(values: Array, out: Array) -> None:
        for i in range(len(values)):
            store(out, i, 0, function(load(values, i, 0)))

    return kernel(apply)


def _map(function: Callable[..., Any], values: Array) -> Array:
    """An `elementwise` function of each entry. Without AVX-512, NumPy takes float64 numbers one at a time."""
    if values.size < _FEW:
        return function(values)
    flat, out, whole = values.ravel(), np.empty(values.size), values.size // WIDTH * WIDTH
    _mapper(function)(flat[:whole].reshape(-1, WIDTH), out[:whole].reshape(-1, WIDTH))
    out[whole:] = function(flat[whole:])
    return out.reshape(values.shape)


exp, log = partial(_map, elementwise.exp), partial(_map, elementwise.log)


@kernel
def gather(x: Array, sets: tuple, work: Array, out: Array) -> None:
    """out[:, t] = Σ x over the risk set of event t, less `removed`[t] of the sum over its tied events."""
    first, last, time, fresh, event_time, removed = sets
    risk, tied, spare = work[0], work[1], len(fresh)
    for lane in range(len(x)):
        for k in range(index(spare + 1)):
            risk[k] = tied[k] = 0.0
        for i in range(index(len(first))):
            if last[i] > first[i]:
                risk[last[i] - 1] += x[lane, i]
                if not fresh[first[i]]:
                    risk[first[i] - 1] -= x[lane, i]
                if time[i] < spare:
                    tied[time[i]] += x[lane, i]
        for k in range(spare - 1, 0, -1):
            if not fresh[k]:
                risk[k - 1] += risk[k]
        for t in range(index(len(removed))):
            out[lane, t] = risk[event_time[t]] - removed[t] * tied[event_time[t]]


@kernel
def scatter(c: Array, sets: tuple, work: Array, out: Array) -> None:
    """out[:, i] = Σ c over the events at which row i is at risk, with the same shares."""
    first, last, time, fresh, event_time, removed = sets
    hazard, tied, spare = work[0], work[1], len(fresh)
    for lane in range(len(c)):
        for k in range(index(spare + 1)):
            hazard[k] = tied[k] = 0.0
        for t in range(index(len(removed))):
            hazard[event_time[t]] += c[lane, t]
            tied[event_time[t]] += removed[t] * c[lane, t]
        for k in range(1, spare):
            if not fresh[k]:
                hazard[k] += hazard[k - 1]
        for i in range(index(len(first))):
            total = 0.0
            if last[i] > first[i]:
                total = hazard[last[i] - 1] - tied[time[i]]
                if not fresh[first[i]]:
                    total -= hazard[first[i] - 1]
            out[lane, i] = total
