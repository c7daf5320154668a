"""A real cluster of worker processes, on the loopback address."""

import os
import signal
from dataclasses import replace
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
import streamed
from distributed import Client, LocalCluster, get_task_stream
from reference import FAMILIES, fixed_folds, make

import shrinkage as sh
from shrinkage.api import fitting
from shrinkage.cli import main
from shrinkage.io.backends import Backend
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations

UNEVEN = (0, 3, 250, 0, 47, 100)


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    settings["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        yield client


def sorted_rows(family):
    """Sorted by y, so that most partitions lack a class."""
    X, y = make(family, 400, 5)
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


def assert_equal_to_memory(ours, X, y, options):
    theirs = fitting.fit_model(Observations(X, y), replace(options, cv=fixed_folds(400)))
    assert ours.lam == theirs.lam
    np.testing.assert_allclose(ours.coef, theirs.coef, atol=1e-6)
    np.testing.assert_allclose(ours.intercept, theirs.intercept, atol=1e-6)
    np.testing.assert_allclose(ours.cv.mean, theirs.cv.mean, rtol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_uneven_and_empty_partitions_give_the_model_in_memory(client, family):
    (X, y), options = sorted_rows(family), ModelSpec(family, 0.5, lams=[0.1, 0.01], tol=1e-7)
    rows = Observations(da.from_array(X, (UNEVEN, 3)), da.from_array(y, 90), groups=np.arange(400) % 4)
    assert_equal_to_memory(streamed.fit_model(rows, options), X, y, options)


def test_copies_that_a_worker_sees_give_the_folds_in_memory(client):
    X, y = (values.repeat(2, 0) for values in sorted_rows("gaussian"))
    ours = sh.cv_path(da.from_array(X, (200, -1)), y, lams=[0.1, 0.01])
    np.testing.assert_allclose(ours.fold_errors, sh.cv_path(X, y, lams=[0.1, 0.01]).fold_errors, rtol=1e-4)


def test_a_dataframe_has_the_same_folds_and_predictions_as_a_file(client, mixed, tmp_path):
    table, edges = mixed.drop("sold").to_pandas(), [0, 0, 5, 380, 380, 600]
    parts = [dask.delayed(table[start:stop]) for start, stop in pairwise(edges)]
    frame = dd.from_delayed(parts, meta=table[:0])
    table.to_parquet(tmp_path / "table.parquet")
    theirs = streamed.fit_model(Observations(tmp_path / "table.parquet", "price", "weight"), ModelSpec())
    for rows in (
        Observations(frame, "price", "weight"),
        Observations(frame.drop(columns="price"), frame.price, "weight"),
    ):
        ours = streamed.fit_model(rows, ModelSpec())
        assert ours.feature_names == theirs.feature_names
        np.testing.assert_allclose(ours.cv.fold_errors, theirs.cv.fold_errors, rtol=1e-8)
    np.testing.assert_allclose(ours.linear_predictor(frame, None), theirs.linear_predictor(table), atol=1e-8)


def test_the_command_has_the_workers_read_its_files(client, mixed, tmp_path):
    for i in range(2):
        mixed[300 * i : 300 * i + 300].write_csv(tmp_path / f"{i}.csv")
    line = ["fit", str(tmp_path), "--target", "price", "--out"]
    with get_task_stream(client) as tasks:
        assert main([*line, str(tmp_path / "far"), "--scheduler", client.scheduler.address]) == 0
    assert main([*line, str(tmp_path / "near")]) == 0 and tasks.data
    far, near = (sh.load(tmp_path / name / "model.json") for name in ("far", "near"))
    np.testing.assert_allclose(far.coef_, near.coef_, atol=1e-9)


def test_a_worker_that_ends_mid_fit_changes_nothing(client, monkeypatch):
    (X, y), options = sorted_rows("binomial"), ModelSpec("binomial", lams=[0.1, 0.01], tol=1e-7)
    held = da.from_array(X, (50, 5)).map_blocks(np.copy).persist()
    run, ended = Backend.run, []

    def run_and_end_a_worker(self, function, merge):
        if self.passes == 3:
            address, keys = max(client.has_what().items(), key=lambda item: len(item[1]))
            ended.extend(keys)
            worker = next(w for w in client.cluster.workers.values() if w.worker_address == address)
            os.kill(worker.pid, signal.SIGTERM)
        return run(self, function, merge)

    monkeypatch.setattr(Backend, "run", run_and_end_a_worker)
    ours = streamed.fit_model(Observations(held, y, groups=np.arange(400) % 4), options)
    assert ended
    assert_equal_to_memory(ours, X, y, options)
