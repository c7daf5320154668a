"""Ranking all pairs of variables at once, by what the products of their smoothest functions would explain."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from shrinkage import threads
from shrinkage.additive.evidence import SIZES, first_prior, learnt_prior
from shrinkage.additive.sides import Side
from shrinkage.additive.state import State
from shrinkage.additive.thinning import thinned
from shrinkage.arrays import Array

_MODES = 4
_MOST_ROWS = 200_000
_RUN = 8192
# Most pairs are expected to do nothing, but where many seem to do a little, that is believed.
_CHANCE_OF_NONE = 0.8
_PRIOR_PAIRS = 4
_PRIOR_ROUNDS = 30
_ORDER = 0.75
# A product keeps at least this share of its variance once its two factors are allowed for.
_LEAST_OWN = 0.1
# Among all of a wide table's columns, a product stands out if noise has this chance of giving one as large.
_FALSE_ALARM = 0.01
_ROWS_FOR_SCREENING, _MOST_STANDING_OUT = 20_000, 6


class Candidate(NamedTuple):
    """Two sides, and about the χ² that their surface would explain."""

    gain: float
    first: Side
    second: Side


def ranked_pairs(state: State, sides: list[Side]) -> list[Candidate]:
    """Every pair of the sides, best first."""
    counts = [min(side.modes[0].shape[1], _MODES) for side in sides]
    squares, starts = _squares(state, sides, counts, _MOST_ROWS), np.cumsum(counts) - counts
    first, second = np.triu_indices(len(sides), 1)

    def by_pair(values: Array) -> Array:
        return np.add.reduceat(np.add.reduceat(values, starts, 1), starts, 2)[:, first, second].T.astype(
            float
        )

    spectrum = np.concatenate([side.modes[1][:count] for side, count in zip(sides, counts, strict=True)])
    ratios = (SIZES[:, None, None] * np.outer(spectrum, spectrum) ** _ORDER).astype(np.float32)
    explained = squares.astype(np.float32) * ratios / (1 + ratios)
    logs = by_pair(explained - state.outputs * np.log1p(ratios)) / 2
    likelihood = np.exp(logs - logs.max(1, keepdims=True))
    joint = likelihood * learnt_prior(likelihood, first_prior(_CHANCE_OF_NONE), _PRIOR_PAIRS, _PRIOR_ROUNDS)
    gains = (joint * by_pair(explained)).sum(1) / joint.sum(1)
    order = np.argsort(-gains.astype(np.float32), kind="stable")
    return [Candidate(gains[at], sides[first[at]], sides[second[at]]) for at in order.tolist()]


def sides_in_clear_products(state: State, sides: list[Side], weak_from: int) -> list[Side]:
    """The sides whose smoothest function clearly explains the residual when multiplied by another's.

    Only pairs with a side at `weak_from` or later are tried.
    """
    first, second = np.triu_indices(len(sides), 1)
    first, second = first[second >= weak_from], second[second >= weak_from]
    squares = _squares(state, sides, [1] * len(sides), _ROWS_FOR_SCREENING)[first, second]
    best = np.argsort(-squares, kind="stable")[:_MOST_STANDING_OUT]
    best = best[squares[best] > chdtri(state.outputs, _FALSE_ALARM / len(squares))]
    return [sides[at] for at in np.union1d(first[best], second[best]).tolist()]


def _squares(state: State, sides: list[Side], counts: list[int], most_rows: int) -> Array:
    """z² for the product of every two functions, against the residual."""
    functions = [side.modes[0][:, :count].T for side, count in zip(sides, counts, strict=True)]
    some, total = thinned(len(state.curvature), most_rows), state.curvature.sum()
    every = len(state.curvature) / len(some)
    scale = 1 / np.sqrt(state.score_noise * total)  # So that float32 holds any units.

    def sums(run: slice) -> Array:
        rows = some[run] if every > 1 else run
        values = np.vstack([*map(_at_places, functions, (state.sides.places[s.slot, rows] for s in sides))])
        scores = [(values * (scale * own[rows]).astype(np.float32)) @ values.T for own in state.residual]
        weighted = values * np.sqrt(every * state.curvature[rows] / total).astype(np.float32)
        values *= weighted
        return np.array([*scores, weighted @ weighted.T, values @ weighted.T, values @ values.T], np.float64)

    runs = threads.slices(len(some), _RUN)
    *scores, means, skews, fourth = sum(threads.each(sums, runs), np.zeros(()))
    # The residual has no part along a constant or either factor, so neither has the score's variance.
    sizes = np.maximum(means.diagonal(), 1e-12)
    along = skews**2 / sizes
    variances = np.maximum(fourth - means**2 - along - along.T, _LEAST_OWN * fourth + 1e-12)
    return sum(score**2 for score in scores) * every / variances


def _at_places(functions: Array, places: Array) -> Array:
    """(functions, rows), interpolated."""
    below, functions = places.astype(np.intp), functions.astype(np.float32)
    slopes = np.diff(functions, append=functions[:, -1:])
    return functions.take(below, 1) + slopes.take(below, 1) * (places - np.floor(places))
