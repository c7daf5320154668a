"""No solver, but the least that least squares costs: one Gram product on the shorter side."""

from benchmarks.contestants import Entry


def prepare(problem, task):
    X = problem.X if problem.X.shape[0] > problem.X.shape[1] else problem.X.T
    return Entry(lambda: X.T @ X, lambda gram: None)
