"""`LogisticRegression()` against `LogisticRegressionCV(cv=10, n_jobs=2)`, on standardised numbers.

Both choose their penalty by log-loss on three quarters of the rows, and are scored on the rest.
"""

from functools import partial

import numpy as np

from benchmarks.jobs.timing import row, timed
from benchmarks.problem import standardise

WARM_UP_ROWS = 2000


def table(file: str, target: str, data):
    import pandas as pd

    rows = pd.read_csv(data / file)
    y = rows.pop(target)
    return pd.get_dummies(rows).to_numpy(float), pd.factorize(y)[0]


def digits(_):
    from sklearn.datasets import load_digits

    return load_digits(return_X_y=True)


def any_claim(data):
    import pandas as pd

    policies = pd.read_parquet(data / "freMTPL2freq.parquet")
    numbers = policies[["Exposure", "VehPower", "VehAge", "DrivAge", "BonusMalus", "Density"]]
    return numbers.to_numpy(float), (policies["ClaimNb"] > 0).to_numpy(int)


def late_flights(data):
    import pandas as pd

    flights = pd.read_parquet(data / "held_back/flights.parquet")
    late = flights.pop("arr_delay") > 15
    return flights.select_dtypes("number").to_numpy(float), late.to_numpy(int)


def job(load, data):
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.metrics import log_loss

    import shrinkage as sh

    X, y = load(data)
    order = np.random.default_rng(0).permutation(len(y))
    (X_test, X), (y_test, y) = (np.split(own[order], [len(y) // 4]) for own in (standardise(X), y))
    sides = [sh.LogisticRegression(), LogisticRegressionCV(cv=10, n_jobs=2, scoring="neg_log_loss")]
    for side in sides:
        side.fit(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS])
    sides[0].fit(X, y)  # Large data has kernels of its own.
    ours, peer = (timed(partial(side.fit, X, y)) for side in sides)
    own, theirs = (log_loss(y_test, side.predict_proba(X_test), labels=side.classes_) for side in sides)
    yield row(X, ours, peer, f"{y.max() + 1} classes; held-out log-loss {own / theirs:.3f} of scikit-learn's")


JOBS = {
    "spambase": partial(job, partial(table, "spambase.csv.gz", "spam")),
    "adult": partial(job, partial(table, "adult.csv.gz", "income")),
    "freMTPL2": partial(job, any_claim),
    "digits": partial(job, digits),
    "flights": partial(job, late_flights),
    "satellite": partial(job, partial(table, "held_back/satellite.csv.gz", "classes")),
    "letters": partial(job, partial(table, "held_back/letters.csv.gz", "lettr")),
}
