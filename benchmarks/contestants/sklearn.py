"""scikit-learn, through its fastest route to each objective."""

import numpy as np
from sklearn import linear_model as lm

from benchmarks.contestants import Entry, Unsupported, column_major, over_rows
from benchmarks.problem import Fit


def prepare(problem, task):
    if problem.family == "gaussian":
        return (_elastic_net if problem.l1_ratio else _ridge)(problem, task)
    return _logistic(problem, task)


def _take(X, y, rows):
    return (X, y) if rows is None else (X[rows], y[rows])


def _elastic_net(problem, task):
    X, y = column_major(problem), problem.y
    options = {"alphas": problem.lams, "l1_ratio": problem.l1_ratio}
    if task == "cv":
        # It refits at the best lam alone, which leaves no path to judge.
        model = lm.ElasticNetCV(**options, cv=problem.splits, n_jobs=2)
        return Entry(lambda: model.fit(X, y), lambda model: None)
    means = np.ravel(X.mean(axis=0))
    if problem.sparse:
        options |= {"X_offset": means, "X_scale": np.ones_like(means)}
    return Entry(
        lambda: lm.enet_path(X, y, **options, copy_X=False)[1].T,
        lambda coefs: Fit(coefs, y.mean() - coefs @ means),
    )


def _ridge(problem, task):
    if task == "loo":
        model = lm.RidgeCV(alphas=problem.lams * len(problem.y))
        return Entry(lambda: model.fit(problem.X, problem.y), lambda model: None)

    copies = np.tile(problem.y[:, None], len(problem.lams))  # Ridge takes one alpha for each target

    def path(rows):
        X, Y = _take(problem.X, copies, rows)
        centred = rows is None and not problem.sparse
        model = lm.Ridge(problem.lams * len(Y), fit_intercept=not centred, copy_X=problem.sparse)
        model.fit(X, Y)
        return Fit(model.coef_, model.intercept_ + np.zeros(len(problem.lams)))

    return over_rows(problem, task, path)


def _logistic(problem, task):
    if problem.l1_ratio == 0:
        options = {"solver": "lbfgs", "warm_start": True}
    elif problem.l1_ratio == 1 and len(problem.lams) == 1:
        # liblinear penalises the intercept; a large scale makes that penalty negligible.
        options = {"solver": "liblinear", "intercept_scaling": 100}
    else:
        raise Unsupported("only saga can follow this path")
    by_row = problem.X.tocsr() if problem.sparse else problem.X

    def path(rows):
        X, y = _take(by_row, problem.y, rows)
        model = lm.LogisticRegression(l1_ratio=problem.l1_ratio, **options)
        coefs, intercepts = [], []
        for lam in problem.lams:
            model.set_params(C=1 / (lam * len(y))).fit(X, y)
            coefs.append(model.coef_.ravel().copy())
            intercepts.append(model.intercept_[0])
        return Fit(np.array(coefs), np.array(intercepts))

    return over_rows(problem, task, path)
