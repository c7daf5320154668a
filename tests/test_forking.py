"""After a fork, work either succeeds or is refused. It never waits for threads that are gone."""

import multiprocessing
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import shrinkage as sh
from shrinkage import forking

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]

RNG = np.random.default_rng(0)
NUMBERS = pd.DataFrame(RNG.normal(size=(100, 2)), columns=["a", "b"])
Y = NUMBERS["a"].to_numpy() + RNG.normal(size=100)
LABELS = np.where(Y > 0, "yes", "no")
TOWNS = NUMBERS.assign(town=["Ayr", "Bath"] * 50)
PRICES = NUMBERS.assign(price=[f"${value:.2f}" for value in RNG.uniform(1, 9, 100)])


def fit(X, y=Y, **more):
    return sh.Lasso(0.1).fit(X, y, **more)


def in_a_fork(work):
    """What `work` returns in a forked child, or its error."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def child():
        forking._PATIENCE_SECONDS = 0.05
        try:
            sender.send(work())
        except Exception as error:
            sender.send(error)

    process = context.Process(target=child)
    process.start()
    try:
        assert receiver.poll(30), "the child hangs"
        return receiver.recv()
    finally:
        process.kill()
        process.join()


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    """What a parent that has used Polars hands down."""
    folder = tmp_path_factory.mktemp("fork")
    table = pl.from_pandas(TOWNS).with_columns(y=Y)
    table.write_csv(folder / "t.csv")
    table.write_parquet(folder / "t.parquet")
    return {"folder": folder, "table": table, "towns": fit(TOWNS), "prices": fit(PRICES)}


WITHOUT_POLARS = {
    "array": lambda _: fit(NUMBERS.to_numpy()).coef_,
    "numeric frame": lambda _: fit(NUMBERS, pd.Series(Y)).coef_,
    "labels": lambda _: sh.LogisticRegression(0.1).fit(NUMBERS.to_numpy(), LABELS).coef_,
    "predict with levels": lambda parent: parent["towns"].predict(TOWNS),
}
WITH_POLARS = {
    "text": lambda _: fit(TOWNS).coef_,
    "labels of a table": lambda _: sh.LogisticRegression(0.1).fit(NUMBERS, LABELS).coef_,
    "booleans": lambda _: fit(NUMBERS.assign(flag=NUMBERS["b"] > 0)).coef_,
    "groups": lambda _: sh.Lasso(cv=2).fit(NUMBERS, Y, groups=TOWNS["town"]).coef_,
    "polars": lambda parent: fit(parent["table"][:, :3]).coef_,
    "arrow": lambda _: fit(pa.table(TOWNS)).coef_,
    "lazy": lambda parent: fit(parent["table"].lazy(), "y").coef_,
    "csv": lambda parent: fit(parent["folder"] / "t.csv", "y").coef_,
    "predict with numbers in text": lambda parent: parent["prices"].predict(PRICES),
    "predict from parquet": lambda parent: parent["towns"].predict(parent["folder"] / "t.parquet"),
}


@pytest.mark.parametrize("name", [*WITHOUT_POLARS, *WITH_POLARS])
def test_a_forked_child_agrees_with_its_parent_or_says_why_it_cannot(name, parent):
    work = (WITHOUT_POLARS | WITH_POLARS)[name]
    expected = work(parent)
    outcome = in_a_fork(lambda: work(parent))
    if name in WITH_POLARS and isinstance(outcome, sh.InputError):
        assert "forked" in str(outcome) and "spawn" in str(outcome)
    else:
        np.testing.assert_array_equal(outcome, expected)


IMPORTS_IN_THE_CHILD = """
import os, signal, polars as pl
def try_in_a_fork(patience):
    if os.fork():
        return os.wait()
    signal.alarm(60)
    from shrinkage import errors, forking
    forking._PATIENCE_SECONDS = patience
    try:
        forking.require_working_polars()
        print("works", flush=True)
    except errors.InputError:
        print("refused", flush=True)
    os._exit(0)
try_in_a_fork(30)
pl.read_csv(b"a,b\\n1,2\\n")
try_in_a_fork(0.05)
"""


def test_only_a_fork_after_polars_has_run_is_refused_even_if_the_import_comes_later():
    assert subprocess.check_output([sys.executable, "-c", IMPORTS_IN_THE_CHILD]).split() == [
        b"works",
        b"refused",
    ]
