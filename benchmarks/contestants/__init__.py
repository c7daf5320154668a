"""One module for each contestant, imported only inside that contestant's process.

Each has `prepare(problem, task, **options) -> Entry`, where the task is "path", "cv" or "loo".
What `prepare` does is outside the clock.
"""

from collections.abc import Callable
from time import perf_counter

import numpy as np

from benchmarks.problem import Fit, Problem, to_dense


class Unsupported(Exception):
    """The contestant has no solver for this objective."""


class Entry:
    """A call to time, and the way to turn its output into a Fit (None if there is nothing to judge)."""

    def __init__(self, call: Callable, convert: Callable = lambda output: output):
        self.call, self.convert, self.output = call, convert, None

    def run(self) -> float:
        self.output = None  # or the last result would count towards the peak memory
        start = perf_counter()
        self.output = self.call()
        return perf_counter() - start

    def fit(self) -> Fit | None:
        return self.convert(self.output)

    def close(self) -> None:
        self.output = None


def column_major(problem: Problem):
    return problem.X if problem.sparse else np.asfortranarray(problem.X)


def over_rows(problem: Problem, task: str, path: Callable[..., Fit]) -> Entry:
    """Enter `path(rows)`, cross-validated here for a peer that cannot take given folds and lams."""
    splits = problem.splits
    by_row = problem.X.tocsr() if problem.sparse else problem.X

    def error(train, test):
        fit, y = path(train), problem.y[test, None]
        eta = to_dense(by_row[test] @ fit.coefs.T) + fit.intercepts
        return np.mean((y - eta) ** 2 if problem.family == "gaussian" else np.logaddexp(0, eta) - y * eta, 0)

    def cross_validate():
        return path(None)._replace(held_out=np.mean([error(*split) for split in splits], axis=0))

    return Entry(cross_validate if task == "cv" else lambda: path(None))
