"""Subsets from the lasso's path."""

from collections.abc import Iterator

import numpy as np

from shrinkage import threads
from shrinkage.analysis.subsets.fits import Candidates
from shrinkage.path.grid import DEEP, automatic_grid
from shrinkage.path.in_memory import InMemorySolver

# The path is solved a quarter at a time, since the sizes wanted usually come early.
_STAGE = 25


def lasso_subsets(training: InMemorySolver, candidates: Candidates) -> Iterator[tuple[int, ...]]:
    """For k = 0, 1, ...: the k largest groups at the first `lam` that uses k or more."""
    yield ()
    grid, size, norms = automatic_grid(training, DEEP), 0, np.zeros(len(training.scaling.scale))
    for stage in threads.slices(len(grid), _STAGE):
        for segment in training.solve(grid[stage], 1e-5):
            for theta in segment.theta:
                norms[:] = 0
                norms[segment.columns] = np.abs(theta).sum(0)
                sizes = candidates.sums(norms)
                if (used := np.flatnonzero(sizes)).size > size:
                    order = used[np.argsort(-sizes[used], kind="stable")].tolist()
                    yield from (tuple(order[:k]) for k in range(size + 1, len(order) + 1))
                    size = len(order)
