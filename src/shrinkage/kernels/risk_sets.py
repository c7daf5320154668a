"""Sums over risk sets, their transpose, and Cox's loss from the two, for each line of an array.

The terms, one for each event, are in order of stratum and time, and a spare slot follows them. A running sum
over terms is kept in the last slot of each time. Where events are tied, the first slot has that sum as they
see it, less their `removed` shares. So a row needs only two slots, those of its stop and of its start.
"""

from typing import NamedTuple

from shrinkage.arrays import Array
from shrinkage.elementwise import exp, log, maximum
from shrinkage.kernels import transcendental  # noqa: F401  Gives lanes their exp and log.
from shrinkage.kernels.jit import index, inner, kernel
from shrinkage.kernels.lanes import RUN, WIDTH, load, store

# A row's hazard is at least e to this power of the largest, so that no sum underflows.
_LEAST_EXPONENT = -650.0
_LEAST_SUM = 1e-300


class Slots(NamedTuple):
    """Where each row and each time is among the terms.

    Attributes:
        stop, start: Each row's slots; the spare one where no term of its stratum comes that early.
        edges: The first term of each time, and then the number of terms.
        fresh: Whether a time is the first of its stratum, where running sums start again.
        removed: The share of its tied events that each term leaves out.
    """

    stop: Array
    start: Array
    edges: Array
    fresh: Array
    removed: Array


@inner
def _gather(x: Array, slots: Slots, out: Array) -> None:
    spare = len(slots.removed)
    for t in range(index(spare + 1)):
        out[t] = 0.0
    for i in range(index(len(x))):
        out[slots.stop[i]] += x[i]
        if slots.start[i] < spare:
            out[slots.start[i]] -= x[i]
    at_risk = 0.0
    for k in range(len(slots.fresh) - 1, -1, -1):
        first, last = index(slots.edges[index(k)]), index(slots.edges[index(k + 1)] - 1)
        at_risk += out[last]
        if first < last:
            tied = out[first]
            at_risk += tied
            for t in range(first + index(1), last + index(1)):
                out[t] = at_risk - slots.removed[t] * tied
        out[first] = at_risk
        if slots.fresh[index(k)]:
            at_risk = 0.0


@inner
def _scatter(c: Array, slots: Slots, out: Array) -> None:
    c[len(slots.removed)] = hazard = 0.0
    for k in range(index(len(slots.fresh))):
        first, last = index(slots.edges[k]), index(slots.edges[k + index(1)] - 1)
        hazard = c[first] if slots.fresh[k] else hazard + c[first]
        if first < last:
            unseen = 0.0
            for t in range(first + index(1), last + index(1)):
                hazard += c[t]
                unseen += slots.removed[t] * c[t]
            c[first] = hazard - unseen
        c[last] = hazard
    for i in range(index(len(out))):
        out[i] = c[slots.stop[i]] - c[slots.start[i]]


@kernel
def gather(x: Array, slots: Slots, out: Array) -> None:
    """out[:, t] = Σ x over the risk set of term t, less `removed`[t] of the sum over its tied events."""
    for line in range(len(x)):
        _gather(x[line], slots, out[line])


@kernel
def scatter(c: Array, slots: Slots, out: Array) -> None:
    """out[:, i] = Σ c over the terms at which row i is at risk, with the same shares. It overwrites c."""
    for line in range(len(c)):
        _scatter(c[line], slots, out[line])


class Weights(NamedTuple):
    """Each row's weight, the same for events alone, and each term's ω."""

    rows: Array
    events: Array
    terms: Array


class Scratch(NamedTuple):
    """A number for each slot, and `RUN` numbers seen both one by one and as rows of lanes."""

    terms: Array
    run: Array
    lanes: Array


@inner
def _risks(eta: Array, weights: Weights, scratch: Scratch, risk: Array) -> float:
    """Fills `risk` with w·e^η over the largest e^η. Returns the events' Σ w·η, on the same scale."""
    top, fitted = eta[0], 0.0
    for i in range(index(len(eta))):
        top = maximum(top, eta[i])
    for start in range(0, len(eta), RUN):
        count, first = min(RUN, len(eta) - start), index(start)
        for i in range(index(count)):
            scratch.run[i] = maximum(eta[first + i] - top, _LEAST_EXPONENT)
            fitted += weights.events[first + i] * scratch.run[i]
        for row in range(-(-count // WIDTH)):
            store(scratch.lanes, row, 0, exp(load(scratch.lanes, row, 0)))
        for i in range(index(count)):
            risk[first + i] = scratch.run[i] * weights.rows[first + i]
    return fitted


@inner
def _sum_of_logs(sums: Array, omega: Array, scratch: Scratch) -> float:
    """Σ ω·log S. It raises any S that is too small to have a logarithm."""
    total = 0.0
    for start in range(0, len(omega), RUN):
        count, first = min(RUN, len(omega) - start), index(start)
        for t in range(index(count)):
            scratch.run[t] = sums[first + t] = maximum(sums[first + t], _LEAST_SUM)
        for row in range(-(-count // WIDTH)):
            store(scratch.lanes, row, 0, log(load(scratch.lanes, row, 0)))
        for t in range(index(count)):
            total += omega[first + t] * scratch.run[t]
    return total


@kernel
def hazards(eta: Array, slots: Slots, weights: Weights, scratch: Scratch, out: tuple) -> None:
    """Fills (loss, risk, expected, sums). `risk` and `sums` may have a single line, and `expected` none."""
    loss, risks, expected, all_sums = out
    for line in range(len(eta)):
        risk, sums = risks[line % len(risks)], all_sums[line % len(all_sums)]
        fitted = _risks(eta[line], weights, scratch, risk)
        _gather(risk, slots, sums)
        loss[line] = _sum_of_logs(sums, weights.terms, scratch) - fitted
        if len(expected):
            for t in range(index(len(weights.terms))):
                scratch.terms[t] = weights.terms[t] / sums[t]
            own = expected[line]
            _scatter(scratch.terms, slots, own)
            for i in range(index(len(own))):
                own[i] *= risk[i]
