"""Data larger than memory: peak memory, time against plain reading, passes, Dask against dask-ml, and a GPU.

    python -m benchmarks.streaming [--only files|logistic|dask|gpu] [--rows N] [--folder DIR]
                                   [--peer-python PATH]

Each measurement has a process of its own. dask-ml may live in another environment, whose
interpreter `--peer-python` names. Files are written to a temporary folder and deleted. The GPU
is measured only when asked for.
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
# For each penalty, dask-ml's solvers that take it.
PEER_SOLVERS = {"l2": ("lbfgs", "newton"), "l1": ("proximal_grad", "admm")}
# A fit is at equal objective within this share of the null loss, which is what our default tol promises.
EQUAL = 1e-6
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
    """One row group, repeated: reading and summing it cost what fresh rows would."""
    import polars as pl

    X, number, label = rows_of(ROW_GROUP, FEATURES)
    group = pl.DataFrame(X).with_columns(y=label if target == "label" else number).lazy()
    pl.concat([group] * max(int(rows) // ROW_GROUP, 1)).sink_parquet(path, row_group_size=ROW_GROUP)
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

    sh.cv_path(pl.scan_parquet(path).head(3000), "y", family, lams=[0.1])  # Loads the compiled code.
    with timed(result := {}):
        cv = sh.cv_path(path, "y", family)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return result | {"peak MB": peak, "gap": max(cv.fold_gaps.max(), cv.path.gaps.max())}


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


def ours_on_dask(penalty):
    """With no intercept and no scaling, because dask-ml would penalise the intercept."""
    import shrinkage as sh

    settings = {"l1_ratio": float(penalty == "l1"), "standardize": False, "fit_intercept": False}
    with on_cluster() as (X, y):
        sh.fit_path(X, y, "binomial", lams=LAMS[:1], **settings)
        with timed(result := {}):
            path = sh.fit_path(X, y, "binomial", lams=LAMS, **settings)
    return result | {"coefs": path.coefs.tolist()}


def peer_on_dask(penalty, solver, seconds):
    """As many values, spread along the path, as it fits in about this long."""
    from dask_ml.linear_model import LogisticRegression

    def model(lam, **settings):
        return LogisticRegression(
            penalty, C=1 / (lam * DASK_SHAPE[0]), fit_intercept=False, solver=solver, **settings
        )

    with on_cluster() as (X, y):
        model(LAMS[0], max_iter=1).fit(X, y)
        start, coefs = time.perf_counter(), {}
        for i in (10 + 7 * np.arange(len(LAMS))) % len(LAMS):
            coefs[int(i)] = model(LAMS[i]).fit(X, y).coef_.tolist()
            if (spent := time.perf_counter() - start) > float(seconds):
                break
    return {"seconds": spent * len(LAMS) / len(coefs), "coefs": coefs}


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


def apart(task, *arguments, python=sys.executable):
    command = [python, "-m", "benchmarks.streaming", "--task", task.__name__, *map(str, arguments)]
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
        if key != "coefs"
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


def against_peer(python, seconds):
    X, _, y = rows_of(*DASK_SHAPE)

    def objective(coef, lam, penalty):
        eta, coef = X @ coef, np.array(coef)
        size = np.abs(coef).sum() if penalty == "l1" else coef @ coef / 2
        return (np.mean(np.logaddexp(0, eta) - y * eta) + lam * size) / np.log(2)

    for penalty, solvers in PEER_SOLVERS.items():
        show(f"{penalty} path on Dask", ours := apart(ours_on_dask, penalty))
        for solver in solvers:
            theirs = apart(peer_on_dask, penalty, solver, seconds, python=python)
            if fitted := {int(i): coef for i, coef in theirs.get("coefs", {}).items()}:
                excess = max(
                    objective(c, LAMS[i], penalty) - objective(ours["coefs"][i], LAMS[i], penalty)
                    for i, c in fitted.items()
                )
                verdict = f"objective {excess:+.0e} from ours{'' if excess <= EQUAL else ' (not equal)'}"
                theirs |= {
                    "from values": len(fitted),
                    "x ours": theirs["seconds"] / ours["seconds"],
                    "": verdict,
                }
            show(f"  dask-ml {solver}", theirs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["files", "logistic", "dask", "gpu"], help="files is least squares")
    parser.add_argument(
        "--rows", type=int, default=7_000_000, help="of the large file; 7,000,000 make 5.4 GB"
    )
    parser.add_argument("--folder", help="where the temporary files go")
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter that has dask-ml")
    parser.add_argument(
        "--peer-seconds", type=float, default=8, help="after which a solver's time is scaled up"
    )
    parser.add_argument("--task", nargs="+", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.task:
        print(json.dumps(globals()[given.task[0]](*given.task[1:])))
        return
    if given.only in (None, "files"):
        files(given.rows, given.folder)
    if given.only in (None, "logistic"):
        logistic(given.folder)
    if given.only in (None, "dask"):
        against_peer(given.peer_python, given.peer_seconds)
    if given.only == "gpu":
        for family, n, p in GPU_CASES:
            show(f"{family}, {n:,} x {p:,}", apart(on_gpu, family, n, p))


if __name__ == "__main__":
    main()
