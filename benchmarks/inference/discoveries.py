"""The false discovery rate and power of `select_features(fdr=)`, beside knockoffs on the same draws."""

import numpy as np
from scipy import stats

import shrinkage as sh
from benchmarks.inference.planting import MODELS, draw_target

FDR = 0.1
# Columns that are more alike than this are one column in all but name.
_COPIES = 0.95


def without_copies(pool):
    alike = np.triu(np.abs(np.corrcoef(pool.T)) > _COPIES, 1)
    return pool[:, ~alike.any(0)]


def rates(family, pool, rows, signals, size, draws, knockoffs=None, seed=0):
    """For each method, the (mean, Monte Carlo error) of its share of false discoveries, and of its power."""
    rng, found = np.random.default_rng(seed), {"ours": [], "knockoffs": []}
    for _ in range(draws):
        X = pool[rng.choice(len(pool), rows, replace=False)]
        true = rng.choice(X.shape[1], signals, replace=False)
        y = draw_target(family, X[:, true] @ (size * rng.choice([-1, 1], signals)), rng)
        kept = {"ours": sh.select_features(X, y, fdr=FDR, family=family).support}
        if knockoffs:
            kept["knockoffs"] = knockoffs.select(MODELS[family], X, y, FDR, rng)
        for name, mask in kept.items():
            hits = mask[true].sum()
            found[name].append([(mask.sum() - hits) / max(mask.sum(), 1), hits / max(signals, 1)])
    return {name: np.array([np.mean(own, 0), stats.sem(own)]).T for name, own in found.items() if own}
