"""Time, memory and passes of an additive fit of many rows, with its held-out error.

    python -m benchmarks.tall_additive [--rows N] [--columns P] [--stream]

The noise has a variance of 1, which is the least error possible. It is 2 if the pair is missed, as it may be,
since its columns have no effect alone. Memory is read from Linux's /proc.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import shrinkage as sh

ROWS_IN_A_FILE = 100_000


def rows_of(n, p, seed=0):
    """A fifth of the columns have waves, a sixth have kinks, and one pair has a product."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    y = X[:, -1] * X[:, -2] + rng.normal(size=n)
    for j in range(p // 5):
        y += np.sin(2 * X[:, j])
    for j in range(p // 5, p // 5 + p // 6):
        y += np.abs(X[:, j])
    return X, y


def megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1e3


def measure(X, y):
    passes, log = [], logging.getLogger("shrinkage")
    log.setLevel(logging.INFO)
    log.addFilter(passes.append)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, start = megabytes("VmRSS"), time.perf_counter()
    model = sh.AdditiveRegressor().fit(X, y)
    seconds, peak = time.perf_counter() - start, megabytes("VmHWM")
    print(
        f"{seconds:.1f} s, {peak - before:.0f} MB more at a peak of {peak:.0f} MB, {len(passes)} passes over "
        f"files, error {model.held_out_error_.mean:.4f}, {len(model.terms_)} terms, gap {model.gap_:.0e}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=float, default=1e6)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--stream", action="store_true", help="from a folder of Parquet files")
    given = parser.parse_args()
    sh.AdditiveRegressor(cv=2).fit(*rows_of(9000, 6))  # Loads the compiled code.
    if not given.stream:
        return measure(*rows_of(int(given.rows), given.columns))
    with tempfile.TemporaryDirectory() as folder:
        for k in range(int(given.rows) // ROWS_IN_A_FILE):
            X, y = rows_of(ROWS_IN_A_FILE, given.columns, k)
            pl.DataFrame(X).with_columns(y=y).write_parquet(f"{folder}/{k:05}.parquet", compression="lz4")
        return measure(pl.scan_parquet(f"{folder}/*.parquet"), "y")


if __name__ == "__main__":
    main()
