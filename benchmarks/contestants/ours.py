"""shrinkage at its defaults, or with one variant of the call."""

import numpy as np

import shrinkage as sh
from benchmarks.contestants import Entry
from benchmarks.problem import Fit


def _dataframe(X, rng):
    import pandas as pd

    return {"X": pd.DataFrame(X).add_prefix("x")}


def _unstandardised(X, rng):
    units = 10 ** rng.uniform(-3, 3, X.shape[1])
    return {"X": (X + rng.uniform(-10, 10, X.shape[1])) * units}


# Each gives the arguments that differ from the plain call's.
VARIANTS = {
    "weights": lambda X, rng: {"sample_weight": rng.uniform(0.5, 1.5, X.shape[0])},
    "penalty-factors": lambda X, rng: {"penalty_factor": rng.uniform(0.8, 1.25, X.shape[1])},
    "float32": lambda X, rng: {"X": X.astype(np.float32)},
    "fortran": lambda X, rng: {"X": np.asfortranarray(X)},
    "unstandardised": _unstandardised,
    "dataframe": _dataframe,
    "own-grid": lambda X, rng: {"lams": None},
}


def _estimator(problem):
    kind = sh.ElasticNet if problem.family == "gaussian" else sh.LogisticRegression
    model = kind(l1_ratio=problem.l1_ratio, cv=problem.splits)
    return Entry(lambda: model.fit(problem.X, problem.y), lambda model: None)


def prepare(problem, task, variant=None, **options):
    if variant == "estimator":
        return _estimator(problem)
    options |= {name: getattr(problem, name) for name in ("X", "y", "family", "l1_ratio", "lams")}
    if problem.group_size > 1:
        options["feature_groups"] = np.arange(problem.X.shape[1]) // problem.group_size
    if problem.relaxed:
        options["relax"] = 0.0
    if variant:
        options |= VARIANTS[variant](problem.X, np.random.default_rng(0))
    if task != "path":
        options["cv"] = "loo" if task == "loo" else problem.splits
    function = sh.fit_path if task == "path" else sh.cv_path
    X, y = options.pop("X"), options.pop("y")

    def convert(result):
        if variant:
            return None  # it solved another problem than the one that the judge holds
        path, held_out = (result, ()) if task == "path" else (result.path, result.mean)
        return Fit(path.coefs, path.intercepts, held_out)

    return Entry(lambda: function(X, y, **options), convert)
