"""the linear model of the files in --data against scikit-learn's pipeline, and of two large files"""

# Both sides start from the same CSV of three quarters of the rows, choose their penalty by 10-fold
# cross-validation, and are scored on the other quarter. Neither time includes a report. Both
# classifiers are L2; each such table has a second row for our lasso.
# The ratio of errors has its standard error.

import gzip
import io
import json
import sys
import timeit
import warnings
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks.isolation import isolated_rows
from benchmarks.worker import resident

COLUMNS = ["workload", "shape", "ours", "sklearn", "speed-up", "error", "theirs", "ratio", "note"]


@dataclass(frozen=True)
class Table:
    file: str
    target: str | None
    classes: bool = False
    splits: int = 30
    drop: tuple[str, ...] = ()
    separator: str = ","


TABLES = {
    "houses": Table("ng_houses.csv", "price"),
    "dam": Table("ng_dam.csv", "outflow"),
    "longley": Table("nist_longley.csv", "TOTEMP"),
    "prostate": Table("prostate.csv", "lpsa"),
    "hitters": Table("hitters.csv", "Salary"),
    "penguins-mass": Table("penguins.csv", "body_mass_g"),
    "wine-red": Table("winequality_red.csv", "quality", splits=10, separator=";"),
    "wine-white": Table("winequality_white.csv", "quality", splits=10, separator=";"),
    "ames": Table("ames.csv.gz", "SalePrice", splits=5),
    "diamonds": Table("diamonds.csv.gz", "price", splits=3),
    "bikeshare": Table("bikeshare.csv.gz", "bikers", splits=3),
    "bikeshare-fair": Table("bikeshare.csv.gz", "bikers", splits=3, drop=("casual", "registered")),
    "microchips": Table("ng_microchips.csv", "accepted", True),
    "saheart": Table("saheart.csv", "chd", True),
    "penguins-sex": Table("penguins.csv", "sex", True),
    "penguins-species": Table("penguins.csv", "species", True),
    "titanic": Table("titanic.csv", "survived", True, 10),
    "titanic-fair": Table("titanic.csv", "survived", True, 10, ("boat", "body")),
    "spambase": Table("spambase.csv.gz", "spam", True, 3),
    "adult": Table("adult.csv.gz", "income", True, 2),
    "golub": Table("golub.csv.gz", "cancer", True, 3),
    "sms": Table("sms_spam.svm.gz", None, True, 3),
}


def _command(*words) -> tuple[float, str]:
    from shrinkage.cli import main

    start = perf_counter()
    with redirect_stdout(io.StringIO()) as printed:
        if status := main([str(word) for word in words]):
            raise SystemExit(status)
    return perf_counter() - start, printed.getvalue()


def _ours(table: Table, train: Path, test: Path, penalty: str | None) -> tuple[float, float]:
    options = [f"--target={table.target}"] * bool(table.target) + [f"--drop={name}" for name in table.drop]
    options += [f"--penalty={penalty}" if penalty else "--model=linear"]
    _command("fit", train, *options, "--out", train.parent)
    seconds, _ = _command("fit", train, *options)
    scores = json.loads(_command("evaluate", train.parent, test, "--json")[1])
    return seconds, scores["log_loss" if table.classes else "mean_squared_error"]


def _theirs(table: Table, train: Path, test: Path) -> tuple[float, float]:
    import pandas as pd
    from sklearn import compose, datasets, impute, linear_model, metrics, model_selection, preprocessing
    from sklearn.pipeline import make_pipeline

    def read(file):
        rows = pd.read_csv(file, sep=table.separator, na_values="?", skipinitialspace=True)
        rows = rows.dropna(subset=table.target)
        return rows.drop(columns=[table.target, *table.drop]), rows[table.target]

    start = perf_counter()
    if table.target is None:
        X, y, X_test, y_test = datasets.load_svmlight_files([train, test])
        encoder = preprocessing.StandardScaler(with_mean=False)
    else:
        (X, y), (X_test, y_test) = read(train), read(test)
        numbers = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
        encoder = compose.make_column_transformer(
            (numbers, compose.make_column_selector(dtype_include="number")),
            remainder=preprocessing.OneHotEncoder(handle_unknown="ignore"),
        )
    if table.classes:
        folds = model_selection.StratifiedKFold(10, shuffle=True, random_state=0)
        learner = linear_model.LogisticRegressionCV(cv=folds, scoring="neg_log_loss")
    else:
        learner = linear_model.LassoCV(cv=model_selection.KFold(10, shuffle=True, random_state=0))
    model = make_pipeline(encoder, learner).fit(X, y)
    seconds = perf_counter() - start
    if table.classes:
        return seconds, metrics.log_loss(y_test, model.predict_proba(X_test), labels=model.classes_)
    return seconds, metrics.mean_squared_error(y_test, model.predict(X_test))


def _ok(seconds: float) -> dict:
    return {"status": "ok", "seconds": seconds}


def _ratio(ours: np.ndarray, theirs: np.ndarray) -> str:
    ratio = f"{ours.mean() / theirs.mean():.3f}"
    if len(ours) == 1:
        return ratio
    return f"{ratio} ± {(ours - theirs).std(ddof=1) / len(ours) ** 0.5 / theirs.mean():.3f}"


def compare(name: str, data: Path, folder: Path, splits: int) -> list[dict]:
    table = TABLES[name]
    text = (data / table.file).read_bytes()
    lines = (gzip.decompress(text) if table.file.endswith(".gz") else text).splitlines()
    header, lines = (lines[:1], lines[1:]) if table.target else ([], lines)
    penalties = [None, "lasso"] if table.classes else [None]
    train, test, measured = folder / "train", folder / "test", []
    for seed in range(splits or table.splits):
        order = np.random.default_rng(seed).permutation(len(lines))
        for file, rows in zip((test, train), np.split(order, [len(lines) // 4]), strict=True):
            file.write_bytes(b"\n".join([*header, *(lines[row] for row in sorted(rows))]))
        measured.append([_theirs(table, train, test), *(_ours(table, train, test, p) for p in penalties)])
    their_seconds, *seconds = np.median(measured, 0)[:, 0]
    their_errors, *errors = np.array(measured)[:, :, 1].T
    return [
        {
            "name": f"{name}:{penalty}" if penalty else name,
            "shape": f"{len(lines):,} rows",
            "results": {"ours": _ok(time), "sklearn": _ok(their_seconds)},
            "cells": {
                "error": f"{own.mean():.3g}",
                "theirs": f"{their_errors.mean():.3g}",
                "ratio": _ratio(own, their_errors),
            },
        }
        for penalty, time, own in zip(penalties, seconds, errors, strict=True)
    ]


def _write_mixed(file: Path, rows: int, numbers: int, levels: list[int]) -> None:
    """A tenth of the numeric columns have gaps. There are also a date, a boolean and the target, y."""
    import polars as pl

    rng, columns = np.random.default_rng(0), {}
    y = 3 * rng.normal(size=rows)
    for j in range(numbers):
        values = rng.normal(size=rows).round(3)
        y += values / (1 + j)
        gaps = rng.random(rows) < 0.05 * (j % 10 == 0)
        columns[f"x{j}"] = pl.Series(np.where(gaps, np.nan, values), nan_to_null=True)
    for j, count in enumerate(levels):
        codes = rng.permutation(rows) % count
        y += rng.normal(size=count)[codes]
        columns[f"c{j}"] = "level" + pl.Series(codes).cast(pl.String)
    columns["day"] = pl.Series(rng.integers(15_000, 20_000, rows)).cast(pl.Date)
    pl.DataFrame(columns | {"flag": rng.random(rows) < 0.3, "y": y.round(3)}).write_csv(file)


def _best(call) -> float:
    """Of three, since the first use of so much memory is slow."""
    return min(timeit.repeat(call, number=1, repeat=3))


def million_rows(folder: Path) -> list[dict]:
    import polars as pl

    import shrinkage as sh
    from shrinkage.terms.table_learner import learn_encoding

    file = folder / "large.csv"
    for rows in (20_000, 1_000_000):  # The first round loads the compiled code.
        _write_mixed(file, rows, 38, [2, 3, 4, 5, 6, 8, 10, 12, 20, 50])
        ours = _best(partial(_command, "fit", file, "--target=y", "--model=linear", "--out", folder))
        read, table = (
            _best(partial(pl.read_csv, file, try_parse_dates=True)),
            pl.read_csv(file, try_parse_dates=True),
        )
        X, y = learn_encoding(table.drop("y")).matrix, table["y"].to_numpy()
        fit = _best(partial(sh.Lasso().fit, X, y))
    note = f"{ours / (read + fit):.2f}x of Polars' read ({read:.2f}) plus the fit of the matrix ({fit:.2f})"
    return [{"shape": "1,000,000x50", "results": {"ours": _ok(ours)}, "cells": {"note": note}}]


def many_levels(folder: Path) -> list[dict]:
    _write_mixed(folder / "large.csv", 300_000, 7, [100_000])
    seconds, _ = _command("fit", folder / "large.csv", "--target=y", "--model=linear", "--out", folder)
    note = f"the whole process peaks at {resident('VmHWM') / 1e6:,.0f} MB"
    return [{"shape": "300,000x10", "results": {"ours": _ok(seconds)}, "cells": {"note": note}}]


LARGE = {"million-rows": million_rows, "100000-levels": many_levels}
NAMES = [*TABLES, *LARGE]


def rows(names: list[str], options, folder: Path, skipped: dict):
    for name in names:
        if name in TABLES and not (file := options.data / TABLES[name].file).exists():
            skipped[name] = f"{file} is absent; give its folder with --data"
            continue
        found = isolated_rows(__name__, [name, options.data.absolute(), folder, options.splits], options.cap)
        yield from ({"name": name, "task": "tables"} | row for row in found)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    name, data, folder, splits = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4])
    print(json.dumps(LARGE[name](folder) if name in LARGE else compare(name, data, folder, splits)))
