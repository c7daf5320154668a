"""Seeded small, untidy tables. However a table arrives, it must give one model, which predicts rows alone.

python tests/table_campaign.py 0 500      # the seeds to try; prints each fault
"""

import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl

import shrinkage as sh

WORDS = ["Ayr", "St Ives", "O'Neill", "a,b", 'say "x"', "None", "Zoë", "=1+1", "x;y", "C++", "C"]


def number(rng, n):
    signal = rng.normal(size=n)
    values = (signal * 10.0 ** rng.integers(-2, 5) + rng.choice([0, 0, 2000])).round(4)
    return values, signal


def count(rng, n):
    values = rng.poisson(rng.choice([0.3, 5]), n)
    return values, (values - values.mean()) / (1 + values.std())


def coded(rng, n):
    signal = rng.normal(size=n)
    return np.where(np.arange(n) % 9 == 4, -999, signal.round(3)), signal


def category(rng, n):
    levels = rng.choice(WORDS, rng.integers(2, 8), replace=False)
    codes = rng.zipf(1.7, n) % len(levels)
    return levels[codes], rng.normal(size=len(levels))[codes]


def postcode(rng, n):
    codes = rng.integers(0, 4, n)
    return np.array(["02134", "10001", "00501", "94103"])[codes], codes % 2


def flag(rng, n):
    values = rng.random(n) < 0.3
    return values, values


def date(rng, n):
    days = rng.integers(0, 900, n)
    return pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D"), days / 450 - 1


COLUMNS = [number, number, count, coded, category, category, postcode, flag, date]


def draw_table(rng):
    """The columns, a few with gaps, and a linear predictor that they explain."""
    n, table, eta = rng.choice([40, 90, 300]), {}, 0.0
    for j, kind in enumerate(rng.choice(COLUMNS, rng.integers(1, 6))):
        values, signal = kind(rng, n)
        gaps = rng.random(n) < rng.choice([0, 0, 0.1])
        values = pd.Series(values).convert_dtypes() if gaps.any() else pd.Series(values)
        table[f"{kind.__name__} {j}"] = values.mask(gaps)
        eta = eta + 0.5 * rng.normal() * signal
    return pd.DataFrame(table), eta


def draw(seed):
    """A table with its roles' columns, the roles, and an estimator."""
    rng = np.random.default_rng(seed)
    table, eta = draw_table(rng)
    n, roles = len(table), {}
    options = {"l1_ratio": rng.choice([0, 0.5, 1]), "cv": 3, "lam": ["cv", "1se", 0.01][rng.integers(3)]}
    extras = [{}, {}, {"degree": 2}, {"feature_groups": "columns"}, {"lower": 0.0}, {"standardize": False}]
    options |= extras[rng.integers(len(extras))]
    years = rng.uniform(0.2, 2, n).round(3)
    claims = rng.poisson(2 * years * np.exp(eta))
    estimator, y = [
        (sh.ElasticNet, (eta + rng.normal(size=n)).round(4)),
        (sh.HuberRegression, (eta + rng.standard_t(2, n)).round(4)),
        (sh.LogisticRegression, np.where(eta + rng.logistic(size=n) > 0, "yes", "no")),
        (
            sh.LogisticRegression,
            np.array(["low", "mid", "top"])[np.digitize(eta + rng.logistic(size=n), [-1, 1])],
        ),
        (sh.PoissonRegression, claims),
        (sh.TweedieRegression, (claims * rng.gamma(2, 50, n)).round(2)),
    ][rng.integers(6)]
    table["y"] = y
    if estimator in (sh.PoissonRegression, sh.TweedieRegression):
        table["years"], roles["exposure"] = years, "years"
    if rng.random() < 0.3:
        table["weight"], roles["sample_weight"] = rng.choice([0, 1, 2, 5], n), "weight"
    if rng.random() < 0.2:
        table["shop"], roles["groups"] = rng.choice([f"shop {k}" for k in range(12)], n), "shop"
    return rng, table, roles, estimator(**options)


def as_file(rng, table, folder: Path) -> str:
    """The table in one of the ways that people save it."""
    file = folder / f"table{rng.integers(10**9)}"
    if rng.random() < 0.2:
        table.to_parquet(file)
    else:
        separator, encoding = rng.choice([",", ";", "\t"]), rng.choice(["utf-8", "utf-8-sig"])
        dialect = {"lineterminator": rng.choice(["\n", "\r\n"]), "na_rep": rng.choice(["", "NA", "?"])}
        table.to_csv(file, sep=separator, encoding=encoding, index=False, **dialect)
    return str(file)


def containers(rng, table, folder):
    return {
        "Polars": pl.from_pandas(table),
        "a LazyFrame": pl.from_pandas(table).lazy(),
        "a file": as_file(rng, table, folder),
        "reversed columns": table[table.columns[::-1]],
    }


def expected(model, X, roles):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    return model.predict(X, exposure=roles.get("exposure"))


def imbalance(model, table, roles) -> float:
    """The intercept's score on the training rows, which is zero if predict reads them as fit did."""
    weights, means = table.get("weight", np.ones(len(table))), expected(model, table, roles)
    if isinstance(model, sh.LogisticRegression):
        residuals = (table.y == model.classes_[0]) - means[:, 0]
    elif isinstance(model, sh.HuberRegression):
        residuals = np.clip(table.y - means, -model.threshold_, model.threshold_)
    elif isinstance(model, sh.TweedieRegression):
        residuals = (table.y - means) / np.sqrt(means / table.years)
    else:
        residuals = table.y - means
    return abs(np.sum(weights * residuals)) / np.sum(weights * np.abs(residuals))


def faults(seed, folder):
    rng, table, roles, estimator = draw(seed)
    model = estimator.fit(table, "y", **roles)
    truth, counted = expected(model, table, roles), np.asarray(table.get("weight", 1) + 0 * table.index > 0)

    def differs(found, rows=slice(None), within=1e-9):
        return not np.allclose(found, truth[rows], rtol=within, atol=within * np.abs(truth).mean())

    if not model.gap_ <= 1e-4:
        yield f"the gap is {model.gap_:.1e}"
    if not imbalance(model, table, roles) < 1e-4:
        yield f"the residuals sum to {imbalance(model, table, roles):.1e} of their size"
    model.save(folder / "model.json")
    loaded = sh.load(folder / "model.json")
    for name, X in containers(rng, table, folder).items():
        if differs(expected(loaded, X, roles)):
            yield f"the loaded model predicts otherwise from {name}"
        refitted = type(estimator)(**estimator.get_params()).fit(X, "y", **roles)
        if differs(expected(refitted, table, roles)[counted], counted, 1e-4):
            yield f"a fit to {name} gives another model: lam {refitted.lam_:.4g} for {model.lam_:.4g}"
    rows = rng.choice(len(table), rng.choice([1, 2, 5]))
    for name, X in containers(rng, table.iloc[rows], folder).items():
        if differs(expected(loaded, X, roles), rows):
            yield f"a few rows alone are predicted otherwise from {name}"


def judge(seed) -> list[str]:
    with TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", sh.DataWarning)
        warnings.simplefilter("error", sh.ConvergenceWarning)
        return list(faults(seed, Path(folder)))


if __name__ == "__main__":
    failed = 0
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            found = judge(seed)
        except Exception as error:
            found = [f"crashed: {error!r}"[:300]]
        if found:
            failed += 1
            _, table, _, estimator = draw(seed)
            print(
                seed,
                " ".join(repr(estimator).split()),
                len(table),
                list(table),
                *found,
                sep="\n    ",
                flush=True,
            )
    sys.exit(failed > 0)
