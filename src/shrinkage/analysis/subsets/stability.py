"""Stability selection: the candidates that the lasso picks in most halves of the rows.

If each half picks q of p candidates, those picked in a share π of the halves include on average at
most q²/((2π − 1)·p) false ones (Meinshausen and Bühlmann). Correlated candidates stand in for each
other and split the vote, so a candidate is also credited with the halves that picked a stand-in.
"""

from itertools import islice

import numpy as np

from shrinkage import threads
from shrinkage.analysis.subsets.search import Search, lasso_subsets
from shrinkage.arrays import Array
from shrinkage.selection.folds import Fold

# Meinshausen and Bühlmann found the result insensitive above some tens of subsamples.
PAIRS_OF_HALVES = 25
# The bound on the expected number of false selections that sets q.
_FALSE_SELECTIONS = 1.0
# A half's lasso is erratic once it has more features than this share of all the rows.
_MOST_OF_ROWS = 0.2
# Two candidates that share half their variance can stand in for each other.
_STAND_IN = 0.7
# Votes are pooled among this many of the most picked, which bounds the size of their Gram matrix.
_MOST_POOLED = 500


def selection_frequencies(search: Search, halves: list[Fold], size: int, threshold: float) -> Array:
    """Each candidate's share of the halves. Each half picks `size`, or more if the bound allows."""
    candidates = search.candidates
    allowed = np.sqrt(_FALSE_SELECTIONS * max(2 * threshold - 1, 0) * len(candidates))
    size = max(size, 1, int(min(allowed, _MOST_OF_ROWS * search.whole.n_rows)))

    def first(half: Fold) -> tuple[int, ...]:
        return list(islice(lasso_subsets(search.solver_for(half), candidates), size + 1))[-1]

    picked = np.zeros((len(halves), len(candidates)), bool)
    for row, groups in zip(picked, threads.each(first, halves, search.work), strict=True):
        row[list(groups)] = True
    return _pooled(search, picked, threshold)


def _pooled(search: Search, picked: Array, threshold: float) -> Array:
    """The shares after each candidate, the most picked first, has taken its unstable stand-ins' votes."""
    shares = picked.mean(0)
    leading = np.argsort(-shares, kind="stable")[: min(np.count_nonzero(shares), _MOST_POOLED)]
    if not len(leading):
        return shares
    alike = np.abs(_correlations(search, leading)) >= _STAND_IN
    stable, taken = shares[leading] >= threshold, np.zeros(len(leading), bool)
    for at, group in enumerate(leading):
        if not taken[at]:
            cluster = alike[at] & ~taken & ~stable
            cluster[at] = True
            shares[group] = picked[:, leading[cluster]].any(1).mean()
            taken |= cluster
    return shares


def _correlations(search: Search, groups: Array) -> Array:
    """The groups' correlations, each group taken as its columns weighted by the null model's gradient."""
    solver, candidates = search.whole, search.candidates
    gradient = solver.null_gradient()
    used = np.sort(np.concatenate([*map(candidates.of, groups), [gradient.shape[1] - 1]]))
    mixes = np.zeros((len(groups), len(used)))
    for mix, group in zip(mixes, groups, strict=True):
        own = gradient[:, candidates.of(group)]
        mix[np.searchsorted(used, candidates.of(group))] = own[np.square(own).sum(1).argmax()]
    block = solver.problem.design.take(used, np.float64)
    covariance = mixes @ block.gram(solver.sample.weights, np.arange(solver.n_rows)) @ mixes.T
    sd = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    return covariance / np.outer(sd, sd)
