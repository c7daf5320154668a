"""Prints the tables of docs/inference.md and of the false discovery rate in docs/feature-selection.md."""

import argparse
import time
import warnings
from pathlib import Path

import pandas as pd

import shrinkage as sh
from benchmarks.inference import means, predictions
from benchmarks.inference.discoveries import rates, without_copies
from benchmarks.inference.effects import coverage
from benchmarks.inference.knockoffs import Knockoffs
from benchmarks.inference.planting import MODELS, real_columns

# The columns, the rows that are drawn from them, and the size of a cluster.
DESIGNS = {"wide": ("mice", 600, None), "clustered": ("ames", 1000, 20)}
# The columns and how many of them, the family, the rows, the number of effects and their size.
SEARCHES = [
    ("ames", None, "gaussian", 1500, 20, 0.13),
    ("ames", None, "gaussian", 1500, 4, 0.2),
    ("ames", None, "logistic", 2500, 20, 0.25),
    ("mice", 300, "gaussian", 800, 30, 0.2),
    ("mice", 300, "cox", 800, 20, 0.3),
    ("mice", None, "gaussian", 600, 25, 0.25),
]


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def percent(share, error):
    return f"{100 * share:.1f} ± {100 * error:.1f}"


def effects(options):
    row("family", "design", "covered, %", "oracle, %", "naive refit, %", "width", "null p-values uniform")
    pools = {name: real_columns(name, options.data) for name in ("mice", "ames")}
    for seed, family in enumerate(MODELS):
        for design, (columns, rows, size) in DESIGNS.items():
            if family in options.families:
                found = coverage(family, pools[columns], rows, options.draws, size, options.draws // 10, seed)
                shares = (percent(*own) for own in (found.ours, found.oracle, found.naive))
                row(family, design, *shares, f"{found.width:.2f}", f"{found.uniformity:.2f}")


def discoveries(options):
    row("columns", "family", "effects", "false, %", "power, %", "knockoffs: false, %", "knockoffs: power, %")
    for name, width, family, rows, signals, size in SEARCHES:
        pool = without_copies(real_columns(name, options.data)[:, :width])
        found = rates(family, pool, rows, signals, size, options.draws, Knockoffs(pool))
        shares = (percent(*own) for method in found.values() for own in method)
        row(f"{name}, {rows:,} × {pool.shape[1]}", family, signals, *shares)


def intervals(options):
    row("table", "held, %", "least third", "greatest third")
    for name in predictions.TABLES:
        rows, (share, *thirds) = predictions.held(name, options.data)
        row(
            name, percent(share, (share * (1 - share) / rows) ** 0.5), *(f"{100 * own:.1f}" for own in thirds)
        )


def mean_intervals(options):
    row("model", *(f"{effects}, %" for effects in means.EFFECTS))
    for name, model in means.MODELS.items():
        shares = (
            [means.held(model, effects, *shape, options.draws) for shape in means.SHAPES]
            for effects in means.EFFECTS
        )
        row(name, *(", ".join(f"{100 * share:.0f}" for share in own) for own in shares))


def pension(options):
    table = pd.read_csv(options.data / "pension_401k.csv.gz")
    X = table[["e401", "age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]]
    for _ in range(2):  # The first call loads the compiled kernels.
        start = time.perf_counter()
        found = sh.infer(sh.Lasso(degree=2), X, table["net_tfa"], of="e401")
        print(
            f"{found['estimate'][0]:,.0f} (se {found['se'][0]:,.0f}) in {time.perf_counter() - start:.2f} s"
        )


def main():
    parts = {part.__name__: part for part in (effects, discoveries, intervals, mean_intervals, pension)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the public data sets")
    parser.add_argument("--draws", type=int, default=300)
    parser.add_argument("--families", nargs="+", choices=MODELS, default=list(MODELS))
    options = parser.parse_args()
    warnings.simplefilter("ignore", sh.DataWarning)
    parts[options.part](options)


if __name__ == "__main__":
    main()
