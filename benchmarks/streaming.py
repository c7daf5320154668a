"""Data larger than memory: peak memory, time against plain reading, passes, many levels, Dask, and a GPU.

    python -m benchmarks.streaming [--only files|logistic|levels|dask|gpu] [--data DIR] [--rows N]
                                   [--folder DIR]

Each measurement has a process of its own. Files are written to a temporary folder and deleted. `levels`
needs lecture_ratings.csv.gz in the `--data` folder. The GPU is measured only when asked for.
"""

import argparse
import json
import logging
import pickle
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.machine import ROOT, environment

FEATURES, ROW_GROUP = 100, 100_000
DASK_SHAPE, PARTITIONS = (200_000, 50), 8
LAMS = np.geomspace(1e-1, 1e-4, 20)
# The 73,421 lecture ratings are repeated this many times, and their logistic lasso has this lam.
RATINGS_COPIES, RATINGS_LAM = (30, 120), 1e-3
GPU_CASES = [
    ("gaussian", 4_000_000, 100),
    ("gaussian", 500_000, 1000),
    ("binomial", 20_000, 100),
    ("binomial", 1_000_000, 100),
    ("binomial", 200_000, 500),
    ("poisson", 500_000, 100),
    ("multinomial", 100_000, 50),
]
# A fit is timed three times, unless the runs so far took longer than this.
ENOUGH_SECONDS = 8


def rows_of(n, p, seed=0):
    """Correlated columns, a third of which matter, with a numeric and a two-class target."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    eta = X @ (rng.normal(size=p) * (rng.random(p) < 1 / 3) * 3 / np.sqrt(p))
    return X, eta + rng.normal(size=n), (eta + rng.logistic(size=n) > 0).astype(float)


def write(path, rows, target):
    """One row group, repeated with a small shift so that its rows are no copies."""
    import polars as pl

    X, number, label = rows_of(ROW_GROUP, FEATURES)
    group, y = pl.DataFrame(X).lazy(), label if target == "label" else number
    groups = [
        group.select(pl.all() + k / 1e6).with_columns(y=y) for k in range(max(int(rows) // ROW_GROUP, 1))
    ]
    pl.concat(groups, parallel=False).sink_parquet(path, row_group_size=ROW_GROUP)
    return {"GB": Path(path).stat().st_size / 1e9}


def read(path):
    """Polars' streaming engine and slices of the file, whichever is quicker."""
    import polars as pl

    table = pl.scan_parquet(path)
    with timed(batches := {}):
        rows = sum(batch.height for batch in table.collect_batches())
    with timed(slices := {}):
        for first in range(0, rows, ROW_GROUP):
            table.slice(first, ROW_GROUP).collect()
    return {key: min(batches[key], slices[key]) for key in ("seconds", "CPU")}


@contextmanager
def timed(result):
    passes, log = [], logging.getLogger("shrinkage")
    handler = logging.Handler()
    handler.emit = passes.append
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    start, cpu = time.perf_counter(), time.process_time()
    yield
    result |= {
        "seconds": time.perf_counter() - start,
        "CPU": time.process_time() - cpu,
        "passes": len(passes),
    }
    log.removeHandler(handler)


def fit(path, family):
    import polars as pl

    import shrinkage as sh
    from shrinkage.api.paths import validation_of
    from shrinkage.spec.model_spec import ModelSpec
    from shrinkage.targets.observations import Observations

    sh.cv_path(pl.scan_parquet(path).head(3000), "y", family, lams=[0.1])  # Loads the compiled code.
    with timed(result := {}):
        cv = validation_of(Observations(path, "y", stream=True), ModelSpec(family))
    return result | {"peak MB": peak_mb(), "gap": max(cv.fold_gaps.max(), cv.path.gaps.max())}


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def write_ratings(path, source, copies):
    import polars as pl

    ratings = pl.read_csv(source).lazy()
    pl.concat([ratings] * int(copies)).sink_parquet(path, row_group_size=ROW_GROUP)
    return {"rows": pl.scan_parquet(path).select(pl.len()).collect().item()}


def fit_ratings(path, source, family):
    """Repeating every row changes no mean loss, so the model must equal that of one copy in memory."""
    import polars as pl

    import shrinkage as sh

    once, repeated = pl.read_csv(source), pl.scan_parquet(path)
    options = {"l1_ratio": 1, "categorical": once.drop("y").columns}
    estimator, lam = (sh.ElasticNet, "cv") if family == "gaussian" else (sh.LogisticRegression, RATINGS_LAM)
    if family == "binomial":
        once, repeated = (rows.with_columns(y=pl.col("y") > 3) for rows in (once, repeated))
    estimator(RATINGS_LAM, **options).fit(once.lazy(), "y")  # Loads the compiled code.
    with timed(result := {}):
        model = estimator(lam, **options).fit(repeated, "y").model_
    result |= {"peak MB": peak_mb(), "gap": model.gap}
    in_memory = estimator(model.lam, **options).fit(once, "y").model_
    difference = np.abs(model.linear_predictor(once) - in_memory.linear_predictor(once)).max()
    return result | {"": f"{model.coef.size:,} features, predictions {difference:.0e} from those in memory"}


@contextmanager
def on_cluster():
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    X, _, y = rows_of(*DASK_SHAPE)
    quiet = {
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **quiet) as cluster,
        Client(cluster) as client,
    ):
        held = [
            da.concatenate(
                [
                    da.from_delayed(client.scatter(part), part.shape, float)
                    for part in np.array_split(array, PARTITIONS)
                ]
            ).persist()
            for array in (X, y)
        ]
        wait(held)
        yield held


def on_dask():
    import shrinkage as sh

    with on_cluster() as (X, y):
        sh.fit_path(X, y, "binomial", lams=LAMS[:1])
        with timed(result := {}):
            path = sh.fit_path(X, y, "binomial", lams=LAMS)
    return {"seconds": result["seconds"], "passes": result["passes"], "gap": path.gaps.max()}


def traffic():
    """The size of each summary that leaves a partition, in a logistic cross-validation at 100 features."""
    from shrinkage.api.paths import validation_of
    from shrinkage.io.backends import Backend
    from shrinkage.spec.model_spec import ModelSpec
    from shrinkage.targets.observations import Observations

    X, _, y = rows_of(20_000, FEATURES)
    run, sizes = Backend.run, []

    def measured(self, function, merge):
        summary = run(self, function, merge)
        sizes.append([len(pickle.dumps(part)) / 1e6 for part in (function, summary)])
        return summary

    Backend.run = measured
    validation_of(Observations(X, y, stream=True), ModelSpec("binomial"))
    sizes = np.array(sizes)
    return {
        "passes": len(sizes),
        "first pass MB": sizes[0, 1],
        "most MB out, back": sizes.max(0).tolist(),
        "all MB out, back": sizes.sum(0).tolist(),
    }


def on_gpu(family, n, p):
    """The median time of a 10-fold lasso path, with the same folds, in each of four ways."""
    import cupy

    import shrinkage as sh
    from shrinkage.api.paths import validation_of
    from shrinkage.spec.model_spec import ModelSpec
    from shrinkage.targets.observations import Observations

    X, number, label = rows_of(int(n), int(p))
    counts = np.random.default_rng(0).poisson(np.exp(number / 4))
    targets = {"binomial": label, "poisson": counts, "multinomial": np.digitize(number, [-1, 0, 1])}
    y, folds, there = targets.get(family, number), np.arange(len(X)) % 10, cupy.asarray(X)
    ways = {
        "in memory": lambda rows: sh.cv_path(X[rows], y[rows], family, groups=folds[rows]),
        "streamed": lambda rows: validation_of(
            Observations(X[rows], y[rows], groups=folds[rows], stream=True), ModelSpec(family)
        ),
        "GPU from host": lambda rows: sh.cv_path(X[rows], y[rows], family, groups=folds[rows], device="cuda"),
        "GPU": lambda rows: sh.cv_path(there[rows], y[rows], family, groups=folds[rows]),
    }
    result, fits = {}, {}
    for name, way in ways.items():
        way(slice(10_000))  # Loads the compiled code.
        seconds = []
        while len(seconds) < 3 and sum(seconds) < ENOUGH_SECONDS:
            with timed(once := {}):
                fits[name] = way(slice(None))
            seconds.append(once["seconds"])
        result[name] = np.median(seconds)
    ours, theirs = fits["GPU"], fits["in memory"]
    return result | {
        "lams in memory, GPU": [len(theirs.lams), len(ours.lams)],
        "gap": max(ours.fold_gaps.max(), ours.path.gaps.max()),
        "": f"least held-out errors {abs(ours.mean.min() / theirs.mean.min() - 1):.0e} apart",
    }


def apart(task, *arguments):
    command = [sys.executable, "-m", "benchmarks.streaming", "--task", task.__name__, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=environment(), check=False)
    if done.returncode:
        return {"failed": done.stderr.strip().splitlines()[-1]}
    return json.loads(done.stdout.splitlines()[-1])


def show(name, result):
    shown = (
        f"{key} {np.round(value, 2) if key != 'gap' else f'{value:.0e}'}"
        if not isinstance(value, str)
        else value
        for key, value in result.items()
    )
    print(f"{name:42}", ", ".join(shown), flush=True)


def files(rows, folder):
    with tempfile.TemporaryDirectory(dir=folder) as own:
        path = Path(own, "rows.parquet")
        for n in (rows // 10, rows):
            size, reading, fitting = (
                apart(write, path, n, "number"),
                apart(read, path),
                apart(fit, path, "gaussian"),
            )
            ratios = {
                f"{key} over reading's": fitting[key] / reading[key] for key in reading if key in fitting
            }
            show(f"reading, {n:,} rows", size | reading)
            show("  least squares", fitting | ratios)


def logistic(folder):
    with tempfile.TemporaryDirectory(dir=folder) as own:
        path = Path(own, "rows.parquet")
        size = apart(write, path, 2 * ROW_GROUP, "label")
        show(f"logistic, {2 * ROW_GROUP:,} rows", size | apart(fit, path, "binomial"))
    show("summaries", apart(traffic))


def levels(data, folder):
    if not data or not (source := Path(data, "lecture_ratings.csv.gz")).exists():
        print("many levels: skipped, since no --data folder has lecture_ratings.csv.gz")
        return
    with tempfile.TemporaryDirectory(dir=folder) as own:
        path = Path(own, "ratings.parquet")
        for copies in RATINGS_COPIES:
            show("lecture ratings", apart(write_ratings, path, source, copies))
            show("  cross-validated lasso", apart(fit_ratings, path, source, "gaussian"))
            show("  logistic lasso, one lam", apart(fit_ratings, path, source, "binomial"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--only", choices=["files", "logistic", "levels", "dask", "gpu"], help="files is least squares"
    )
    parser.add_argument("--data", help="the folder of public data sets")
    parser.add_argument(
        "--rows", type=int, default=4_000_000, help="of the large file; 4,000,000 make 3.1 GB"
    )
    parser.add_argument("--folder", help="where the temporary files go")
    parser.add_argument("--task", nargs="+", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.task:
        print(json.dumps(globals()[given.task[0]](*given.task[1:])))
        return
    if given.only in (None, "files"):
        files(given.rows, given.folder)
    if given.only in (None, "logistic"):
        logistic(given.folder)
    if given.only in (None, "levels"):
        levels(given.data, given.folder)
    if given.only in (None, "dask"):
        show("logistic path on Dask, {:,} x {}".format(*DASK_SHAPE), apart(on_dask))
    if given.only == "gpu":
        for family, n, p in GPU_CASES:
            show(f"{family}, {n:,} x {p:,}", apart(on_gpu, family, n, p))


if __name__ == "__main__":
    main()
