"""Logistic regression on TF-IDF at one C, against the quickest of LIBLINEAR's solvers.

Our time is the estimator's, from a CSR matrix. LIBLINEAR's leaves out the copy into its format.
"""

from functools import partial

import numpy as np

from benchmarks.datasets import DATASETS
from benchmarks.jobs.timing import at_equal_objective, row, timed, warm

TEXTS = ["newsgroups", "sms", "movies", "foods"]
SETTINGS = [(1, 1), (1, 10), (1, 100), (0, 1), (0, 100)]  # (l1_ratio, C)
SOLVERS = {1: [6], 0: [0, 7]}  # by l1_ratio; for L2, the primal and the dual
TOLERANCES = [10.0**-power for power in range(1, 8)]
TIGHT = 1e-6  # The primal solver is also timed at this tolerance, which is nearer our accuracy.


def objective(X, y, l1_ratio: int, lam: float, coef: np.ndarray) -> float:
    """As a share of the loss at zero."""
    penalty = np.abs(coef).sum() if l1_ratio else coef @ coef / 2
    return (np.logaddexp(0, np.where(y, -1, 1) * (X @ coef)).mean() + lam * penalty) / np.log(2)


def compare(X, y, l1_ratio: int, C: float) -> dict:
    from liblinear import liblinearutil

    import shrinkage as sh

    lam = 1 / (C * len(y))
    estimator = sh.LogisticRegression(lam=lam, l1_ratio=l1_ratio, fit_intercept=False, standardize=False)
    ours = warm(partial(estimator.fit, X, y))
    value, problem = partial(objective, X, y, l1_ratio, lam), liblinearutil.problem(np.where(y, 1.0, -1.0), X)

    def train(solver, tolerance):
        return liblinearutil.train(problem, f"-s {solver} -c {C} -e {tolerance} -q")

    def excess(model):
        return value(np.array(model.get_decfun(model.get_labels().index(1))[0])) - value(
            estimator.coef_.ravel()
        )

    peers = {s: at_equal_objective(partial(train, s), TOLERANCES, excess) for s in SOLVERS[l1_ratio]}
    solver, (peer, note) = min(peers.items(), key=lambda item: item[1][0].seconds)
    tight = timed(partial(train, SOLVERS[l1_ratio][0], TIGHT))
    note = f"-s {solver}, {note}; {tight.seconds / ours.seconds:.1f}x at -e {TIGHT:g}"
    return row(X, ours, peer, note, f":L{2 - l1_ratio},C={C}")


def job(name: str, data):
    from sklearn.feature_extraction.text import TfidfTransformer

    counts, y = DATASETS[name].read(data)
    X = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    return (compare(X, y, l1_ratio, C) for l1_ratio, C in SETTINGS)


JOBS = {name: partial(job, name) for name in TEXTS}
