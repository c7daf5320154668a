"""The default fits that need most memory beside their data. All but the words are synthetic."""

from functools import partial

import numpy as np

from benchmarks.datasets import DATASETS
from benchmarks.jobs.timing import row, timed


def many_targets(rng, _):
    X = rng.normal(size=(2000, 100))
    return "Ridge", X, X @ rng.normal(size=(100, 1000)) + 10 * rng.normal(size=(2000, 1000))


def many_classes(rng, _):
    X = rng.normal(size=(5000, 50))
    return (
        "LogisticRegression",
        X,
        (X @ rng.normal(0, 0.3, (50, 100)) + rng.gumbel(size=(5000, 100))).argmax(1),
    )


def survival(rng, _):
    X = rng.normal(size=(200_000, 10))
    times = rng.exponential(np.exp(X @ rng.normal(0, 0.3, 10)))
    return "CoxRegression", X, np.column_stack([times, rng.random(len(X)) < 0.7])


def words(_, data):
    counts, y = DATASETS["newsgroups"].read(data)
    return "Lasso", counts, y.astype(float)


def job(make, data):
    import shrinkage as sh

    name, X, y = make(np.random.default_rng(0), data)
    estimator = getattr(sh, name)()
    estimator.fit(X[::10], y[::10])
    yield row(X, timed(partial(estimator.fit, X, y), 0), note=f"{name}()")


JOBS = {
    "1000-targets": partial(job, many_targets),
    "100-classes": partial(job, many_classes),
    "cox": partial(job, survival),
    "words": partial(job, words),
}
