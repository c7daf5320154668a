"""Seeded small, untidy tables, each fitted by a linear model, an additive one or the command.

However a table arrives it must give one model, and every way of reading that model must agree with `predict`.

python tests/table_campaign.py 0 500      # the seeds to try; prints each fault
"""

import io
import sqlite3
import sys
import time
import traceback
import warnings
from contextlib import closing, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import by_hand
import duckdb
import numpy as np
import pandas as pd
import polars as pl
from scipy.special import softmax
from sklearn.base import clone

import shrinkage as sh
from shrinkage.cli import main

WORDS = ["Ayr", "St Ives", "O'Neill", "a,b", 'say "x"', "None", "Zoë", "=1+1", "x;y", "C++", "C"]
CODE = -999
BENDS = [lambda z: z, lambda z: np.sin(2 * z), lambda z: np.abs(z) - 0.8, lambda z: np.sign(z - 0.3)]
LOG_LINK = ("poisson", "negative_binomial", "gamma", "tweedie", "cox")
LINEAR = {
    "gaussian": sh.ElasticNet,
    "huber": sh.HuberRegression,
    "binomial": sh.LogisticRegression,
    "multinomial": sh.LogisticRegression,
    "poisson": sh.PoissonRegression,
    "negative_binomial": sh.NegativeBinomialRegression,
    "gamma": sh.GammaRegression,
    "tweedie": sh.TweedieRegression,
    "cox": sh.CoxRegression,
}
FLAGS = {"exposure": "--exposure", "sample_weight": "--weight", "groups": "--group"}


def number(rng, n):
    signal = rng.normal(size=n)
    values = (signal * 10.0 ** rng.integers(-2, 5) + rng.choice([0, 0, 2000])).round(4)
    return values, rng.choice(BENDS)(signal)


def amount(rng, n):
    """Skewed, and often zero."""
    signal = rng.normal(size=n)
    return (np.exp(1.5 * signal) * (signal > -0.3)).round(3), signal.clip(-0.3)


def count(rng, n):
    values = rng.poisson(rng.choice([0.3, 5]), n)
    return values, (values - values.mean()) / (1 + values.std())


def coded(rng, n):
    signal = rng.normal(size=n)
    return np.where(np.arange(n) % 9 == 4, CODE, signal.round(3)), signal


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
    hours = rng.integers(0, 900, n) * 24 + rng.integers(0, rng.choice([1, 24]), n)
    cycles = np.sin(hours / 1395) + (hours // 24 % 7 > 4) + np.sin(hours % 24 / 4)
    signal = hours / 10_800 - 1 + rng.integers(2) * cycles
    return pd.Timestamp("2021-01-01") + pd.to_timedelta(hours, "h"), signal


COLUMNS = [number, number, amount, count, coded, category, category, postcode, flag, date]


def draw_table(rng):
    """The columns, a few with gaps, and a linear predictor that they explain."""
    n, table, signals = rng.choice([40, 90, 300, 700]), {}, []
    for j, kind in enumerate(rng.choice(COLUMNS, rng.integers(1, 6))):
        values, signal = kind(rng, n)
        gaps = rng.random(n) < rng.choice([0, 0, 0.1])
        values = pd.Series(values).convert_dtypes() if gaps.any() else pd.Series(values)
        table[f"{kind.__name__} {j}"] = values.mask(gaps)
        signals.append(signal)
    product = rng.integers(2) * signals[0] * signals[-1]
    return pd.DataFrame(table), (0.6 * rng.normal(size=len(signals)) @ signals + product).clip(-4, 4)


def draw_target(rng, family, eta, years):
    n, means = len(eta), 2 * years * np.exp(eta)
    return {
        "gaussian": (eta + rng.normal(size=n)).round(4) + rng.choice([0, 10]),
        "huber": (eta + rng.standard_t(2, n)).round(4),
        "binomial": np.where(eta - eta.mean() + rng.logistic(size=n) > 0, "yes", "no"),
        "multinomial": np.array(["low", "mid", "top"])[
            np.digitize(eta - eta.mean() + rng.logistic(size=n), [-1, 1])
        ],
        "poisson": rng.poisson(means),
        "negative_binomial": rng.poisson(means * rng.gamma(2, 0.5, n)),
        "gamma": (means * rng.gamma(2, 50, n)).round(2) + 0.01,
        "tweedie": (rng.poisson(means) * rng.gamma(2, 50, n)).round(2),
        "cox": rng.exponential(np.exp(-eta)).round(2) + 0.01,
    }[family]


def draw_linear(rng, family):
    options = {"l1_ratio": rng.choice([0, 0.5, 1]), "cv": 3, "lam": ["cv", "1se", 0.01][rng.integers(3)]}
    grouped = {"feature_groups": "columns", "within_groups": rng.choice([0, 0.3, 0.9])}
    extras = [{}, {"degree": 2}, grouped, grouped, {"lower": 0.0}, {"standardize": False}]
    return LINEAR[family](**options | extras[rng.integers(len(extras))])


def draw_additive(rng, family, names):
    numbers = [name for name in names if name.startswith(("number", "amount", "count", "date"))]
    options = {"cv": [None, 3][rng.integers(2)], "pairs": ["auto", "auto", 0, 1][rng.integers(4)]}
    if len(names) > 1 and rng.random() < 0.3:
        options["pairs"] = [(names[0], names[-1])]
    elif numbers and family != "multinomial" and rng.random() < 0.5:
        options["monotone"] = {name: int(rng.choice([-1, 1])) for name in numbers[:2]}
    if numbers and rng.random() < 0.4:
        options["shape"] = ["steps", {numbers[-1]: "steps"}][rng.integers(2)]
    if LINEAR[family] is sh.LogisticRegression:
        return sh.AdditiveClassifier(**options)
    return sh.AdditiveRegressor("auto" if family == "gaussian" and rng.random() < 0.5 else family, **options)


@dataclass
class Case:
    """A table with its target and its roles' columns. Without an `estimator` it is for the command."""

    rng: np.random.Generator
    table: pd.DataFrame
    features: list[str]
    family: str
    roles: dict[str, str]
    estimator: Any

    def __str__(self):
        estimator = " ".join(repr(self.estimator).split())
        return f"{self.family}, {estimator}, {len(self.table)} rows of {list(self.table)}"

    def fit(self, X):
        return clone(self.estimator).fit(X, ["y", "died"] if self.family == "cox" else "y", **self.roles)

    def columns(self, *kinds):
        return [name for name in self.features if name.startswith(kinds)]

    @property
    def weights(self):
        return np.asarray(self.table.get("weight", np.ones(len(self.table))))

    def predict(self, model, X):
        if hasattr(model, "predict_proba"):
            return model.predict_proba(X)
        return model.predict(X, exposure=self.roles.get("exposure"))


def draw(seed) -> Case:
    rng = np.random.default_rng(seed)
    table, eta = draw_table(rng)
    n, features, family, roles = len(table), list(table), str(rng.choice(list(LINEAR))), {}
    years = rng.uniform(0.2, 2, n).round(3)
    table["y"] = draw_target(rng, family, eta, years)
    if family == "cox":
        table["died"] = rng.random(n) < 0.7
    elif family in LOG_LINK and rng.random() < 0.7:
        table["years"], roles["exposure"] = years, "years"
    if rng.random() < 0.3:
        table["weight"], roles["sample_weight"] = rng.choice([0, 1, 2, 5], n), "weight"
    if rng.random() < 0.2:
        table["shop"], roles["groups"] = rng.choice([f"shop {k}" for k in range(12)], n), "shop"
    estimators = [draw_linear(rng, family), *2 * [draw_additive(rng, family, features)], None]
    return Case(rng, table, features, family, roles, estimators[seed % 4])


def as_file(rng, table, folder: Path) -> str:
    """The table in one of the ways that people save it."""
    file = folder / f"table{rng.integers(10**9)}"
    if rng.random() < 0.2:
        table.to_parquet(file)
    else:
        # Between semicolons, a few cells such as 1.234 are rightly refused: the point may group thousands.
        separator = rng.choice([",", ";" if len(table) > 20 else "|", "\t"])
        encoding = rng.choice(["utf-8", "utf-8-sig"])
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


def drifted(case, rows):
    """The same rows, as another system might hand them over."""
    numbers, words = case.columns("number", "amount", "count", "coded"), case.columns("category", "postcode")
    return {
        "extra columns": rows.assign(note="see above", total=np.inf),
        "names in capitals": rows.rename(columns={name: f" {name.upper()}" for name in case.features}),
        "text": rows.astype(dict.fromkeys(case.features, "string")),
        "floats and categoricals": rows.astype(
            dict.fromkeys(numbers, "Float64") | dict.fromkeys(words, "category")
        ),
        "Python objects": rows.astype(object),
    }


def strange_rows(case):
    """Some training rows, with new levels, new gaps, and values beyond the training range."""
    rows = case.table.sample(12, random_state=case.rng).reset_index(drop=True)
    for name in case.features:
        own, chosen = case.table[name], case.rng.choice(4, len(rows))
        if name.startswith(("category", "postcode")):
            rows[name] = rows[name].mask(chosen == 0, "09999" if name.startswith("postcode") else "Oslo")
        elif not name.startswith(("flag", "coded")):
            rows[name] = rows[name].mask(chosen == 0, own.max() + (own.max() - own.min()) * 3)
            rows[name] = rows[name].mask(chosen == 1, own.min() - (own.max() - own.min()))
        rows[name] = rows[name].convert_dtypes().mask(case.rng.random(len(rows)) < 0.1)
    return rows


def differ(found, truth, within=1e-9):
    return not np.allclose(found, truth, rtol=within, atol=within * np.median(np.abs(truth)))


def from_scores(case, model, scores):
    """Predictions from the linear predictor's (rows, outputs)."""
    if hasattr(model, "classes_"):
        return softmax(scores if scores.shape[1] > 1 else scores * [0, 1], axis=1)
    return np.exp(scores[:, 0]) if model.model_.family in LOG_LINK else scores[:, 0]


def imbalance(case, model) -> float:
    """The intercept's score on the training rows, which is zero if predict reads them as fit did."""
    y, means, family = case.table.y, case.predict(model, case.table), model.model_.family
    rates = means / case.table.years if "years" in case.table else means
    if hasattr(model, "classes_"):
        residuals = (y == model.classes_[0]) - means[:, 0]
    elif family == "huber":
        residuals = np.clip(y - means, -model.model_.shape, model.model_.shape)
    elif family == "negative_binomial":
        residuals = (y - means) / (1 + model.model_.shape * means)
    else:
        residuals = (y - means) / rates ** {"tweedie": 0.5, "gamma": 1}.get(family, 0)
    return abs(np.sum(case.weights * residuals)) / np.sum(case.weights * np.abs(residuals))


def faults_of_fit(case, model):
    if not model.gap_ <= 1e-4:
        yield f"the gap is {model.gap_:.1e}"
    if case.family != "cox" and not imbalance(case, model) < 1e-4 + 3 * abs(model.gap_) ** 0.5:
        yield f"the residuals sum to {imbalance(case, model):.1e} of their size"
    for name, sign in (getattr(model, "monotone", None) or {}).items():
        own = case.table[name].dropna()
        grid = case.table.iloc[np.zeros(400, int)].reset_index(drop=True)
        grid[name] = own.min() + (own.max() - own.min()) * np.linspace(-0.5, 1.5, len(grid))
        values = case.predict(model, grid).reshape(len(grid), -1)[:, -1]
        if (sign * np.diff(values)).min() < -1e-12 * np.abs(values).max():
            yield f"{name} is not monotone"


def is_tie(model, other) -> bool:
    """Whether they chose different values of `lam` whose held-out errors agree to within `tol`."""
    if not differ(model.lam_, other.lam_, 1e-6):
        return False
    ours, theirs = model.model_.held_out_error, other.model_.held_out_error
    return abs(ours.mean - theirs.mean) < model.tol * ours.null_mean


def faults_of_refits(case, model, folder):
    table, counted = case.table, case.weights > 0
    truth = case.predict(model, table)[counted]
    sources = {name: (X, table) for name, X in containers(case.rng, table, folder).items()}
    # Folds follow the rows' order, and an unscaled penalty their units.
    if model.model_.is_additive or (model.lam == 0.01 and model.standardize):
        unit = 1000 if getattr(model, "shape", "smooth") != "smooth" else 1024  # Bands end at round numbers.
        scaled = table.assign(**{name: table[name] * unit for name in case.columns("number", "amount")})
        sources["other units"] = scaled, scaled
        if case.family not in ("huber", "negative_binomial"):
            sources["shuffled rows"] = table.sample(frac=1, random_state=case.rng), table
    for name, (X, same_rows) in sources.items():
        found = case.predict(refitted := case.fit(X), same_rows)[counted]
        if differ(found, truth, 1e-4) and not is_tie(model, refitted):
            yield f"a fit to {name} predicts otherwise, by up to {np.abs(found - truth).max():.1e}"


def faults_of_drift(case, model, loaded, folder):
    if not np.array_equal(case.predict(loaded, case.table), truth := case.predict(model, case.table)):
        yield "the loaded model predicts otherwise"
    at = case.rng.choice(len(case.table), case.rng.choice([1, 2, 5]))
    rows = case.table.iloc[at]
    for name, X in (containers(case.rng, rows, folder) | drifted(case, rows)).items():
        if differ(case.predict(loaded, X), truth[at]):
            yield f"a few rows alone are predicted otherwise from {name}"


def query(model, rows, dialect):
    rows = rows.assign(line=range(len(rows)))
    with closing({"duckdb": duckdb, "sqlite": sqlite3}[dialect].connect(":memory:")) as connection:
        connection.register("new", rows) if dialect == "duckdb" else rows.to_sql("new", connection)
        cursor = connection.execute(model.to_sql("new", dialect, keep=["line"]))
        result = pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])
    pattern = "^probability_" if hasattr(model, "classes_") else "^prediction"
    return result.sort_values("line").filter(regex=pattern).to_numpy(float)


def faults_of_readings(case, model, file, rows):
    """Whether `explain`, the queries and the rating table give what `predict` does."""
    truth = case.predict(model, rows)
    if not np.isfinite(truth).all():
        yield "a strange row's prediction is not finite"
    outputs = model.classes_ if len(getattr(model, "classes_", ())) > 2 else [None]
    parts = pd.DataFrame(model.explain(rows, exposure=case.roles.get("exposure")))
    sums = [(parts.filter(like=f"[{name}]") if name else parts).sum(axis=1) for name in outputs]
    if differ(from_scores(case, model, np.column_stack(sums)), truth):
        yield "explain does not sum to the prediction"
    for dialect in ("duckdb", "sqlite"):
        if differ(query(model, rows, dialect).reshape(truth.shape), truth, 1e-8):
            yield f"the query for {dialect} predicts otherwise"
    command("export", file, "--out", file.with_name("rates.csv"))
    lines = by_hand.read_rating_table(file.with_name("rates.csv"))
    if "multiplies" not in lines:
        known = rows.assign(**{name: rows[name].mask(rows[name] == CODE) for name in case.columns("coded")})
        tables = [lines[lines["class"] == name] if name else lines for name in outputs]
        scores = np.array(
            [[by_hand.score(own, row) for own in tables] for row in known[:4].to_dict("records")]
        )
        exposure = rows.years[:4].to_numpy() if "years" in rows else 1
        if differ(from_scores(case, model, scores) * exposure, truth[:4], 1e-5):
            yield "the rating table predicts otherwise"


def command(*arguments):
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        status = main([str(argument) for argument in arguments])
    assert status == 0, errors.getvalue()


def fit_by_command(case, folder):
    flags = [word for role, name in case.roles.items() for word in (FLAGS[role], name)]
    flags += ["--event", "died"] if case.family == "cox" else []
    flags += ["--family", case.family] if case.family != "gaussian" else []
    if case.family not in ("cox", "huber") and case.rng.random() < 0.5:
        flags += ["--stream", "--model", case.rng.choice(["auto", "additive", "linear"])]
    command("fit", as_file(case.rng, case.table, folder), "--target", "y", "--out", folder, *flags)
    return sh.load(folder / "model.json")


def faults_of_command(case, model, folder, rows):
    command("predict", folder, as_file(case.rng, rows, folder), "--out", folder / "predictions.csv")
    printed = pd.read_csv(folder / "predictions.csv")
    found = printed.filter(like="probability_") if hasattr(model, "classes_") else printed.prediction
    if differ(found, case.predict(model, rows)):
        yield "the command predicts otherwise"
    command("evaluate", folder, as_file(case.rng, case.table, folder), "--out", folder / "evaluation.html")


def faults(case, folder):
    file, strange = folder / "model.json", strange_rows(case)
    if case.estimator is None:
        model = fit_by_command(case, folder)
        yield from faults_of_command(case, model, folder, strange)
    else:
        (model := case.fit(case.table)).save(file)
        yield from faults_of_refits(case, model, folder)
    yield from faults_of_fit(case, model)
    yield from faults_of_drift(case, model, sh.load(file), folder)
    yield from faults_of_readings(case, model, file, strange)


def judge(seed) -> list[str]:
    with TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", sh.DataWarning)
        warnings.simplefilter("error", sh.ConvergenceWarning)
        warnings.simplefilter("error", RuntimeWarning)
        return list(faults(draw(seed), Path(folder)))


if __name__ == "__main__":
    failed = 0
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        began = time.process_time()
        try:
            found = judge(seed)
        except Exception as error:
            places = traceback.extract_tb(error.__traceback__)
            found = [
                f"crashed: {error!r}"[:300],
                " > ".join(f"{own.name}:{own.lineno}" for own in places[2:]),
            ]
        if found or time.process_time() - began > 10:
            failed += bool(found)
            print(
                f"{seed}: {draw(seed)}, {time.process_time() - began:.0f} s", *found, sep="\n    ", flush=True
            )
    sys.exit(failed > 0)
