"""A table with every kind of column, and models of it in every family, for the tests of reading a model."""

from functools import cache

import numpy as np
import pandas as pd

import shrinkage as sh

FEATURES = ["age", "dose", "town", "smoker", "grade", "seen"]
CURVED = {"splines": ["dose", "age"], "interactions": ["age*town", "dose^2*age", "town*smoker", "seen*dose"]}
PAIRS = [("age", "town"), ("dose", "age")]


def table(n=300, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "age": rng.normal(50, 12, n).round(),
            "dose": rng.gamma(3, 1, n).round(2),
            "town": rng.choice(["Ayr", "Bath", "Cork", "Évry"], n, p=[0.2, 0.5, 0.2, 0.1]),
            "smoker": rng.random(n) < 0.3,
            "grade": rng.integers(1, 4, n),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 20_000, n), "h"),
            "years": rng.uniform(0.1, 2, n),
        }
    )
    risk = np.sin(rows.dose) + (rows.age - 50) / 30 * (1 + (rows.town == "Ayr")) + 0.5 * rows.smoker
    rows["number"], rows["other"] = risk + rng.normal(size=n), rng.normal(size=n) - risk
    rows["amount"], rows["count"] = np.exp(rows.number), rng.poisson(rows.years * np.exp(risk))
    rows["sick"] = np.where(rows.number > 0.3, "yes", "no")
    rows["stage"] = np.array(["low", "mid", "top"])[np.digitize(rows.number, [0, 1])]
    rows["time"], rows["died"] = rng.exponential(np.exp(-risk)).round(2) + 0.01, rng.random(n) < 0.7
    for name in ("age", "town", "seen"):
        rows.loc[rng.random(n) < 0.08, name] = None
    return rows


def new_rows():
    """With an unseen level, a gap where training had none, and values beyond the training range."""
    rows = table(60, seed=1)
    rows.loc[:2, "town"], rows.loc[3:4, "dose"], rows.loc[5:6, "dose"] = "Oslo", np.nan, [-4.0, 30.0]
    rows.loc[7, "grade"] = 9
    return rows


_MODELS = {
    "lasso": (lambda: sh.Lasso(0.02, categorical=["grade"]), "number"),
    "unpenalised": (lambda: sh.Ridge(0), "number"),
    "curved": (lambda: sh.Ridge(0.05, **CURVED), "number"),
    "cubic": (lambda: sh.Ridge(0.5, degree=3), "number"),
    "log target": (lambda: sh.Ridge(0.1, log_target=True), "amount"),
    "targets": (lambda: sh.Ridge(0.1, **CURVED), ["number", "other"]),
    "binomial": (lambda: sh.LogisticRegression(0.01, **CURVED), "sick"),
    "multinomial": (lambda: sh.LogisticRegression(0.01, splines=["dose"]), "stage"),
    "poisson": (lambda: sh.PoissonRegression(0.01), "count"),
    "gamma": (lambda: sh.GammaRegression(0.1), "amount"),
    "cox": (lambda: sh.CoxRegression(0.01, splines=["dose"]), ["time", "died"]),
    "additive": (lambda: sh.AdditiveRegressor(pairs=PAIRS), "number"),
    "additive steps": (lambda: sh.AdditiveClassifier(shape="steps", pairs=PAIRS), "stage"),
    "additive poisson": (
        lambda: sh.AdditiveRegressor("poisson", shape={"age": "steps"}, pairs=PAIRS),
        "count",
    ),
    "empty": (lambda: sh.Lasso(100), "number"),
}
NAMES = list(_MODELS)


@cache
def fitted(name):
    make, target = _MODELS[name]
    rows = table()
    return make().fit(rows[FEATURES], rows[target], **beside(name, rows))


def beside(name, rows):
    return {"exposure": rows["years"]} if "poisson" in name else {}
