"""Real engines. Each fixture runs a query on a table that it loads from a frame."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import duckdb
import pandas as pd
import psycopg
import pytest

TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "M": "TIMESTAMP"}


@pytest.fixture(scope="session")
def postgres():
    """A server of the test's own, on a socket in a new folder."""
    debian = [str(path) for path in sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)]
    initdb = shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *debian]))
    if initdb is None or os.name != "posix":
        pytest.skip("no PostgreSQL server is installed: initdb is not on PATH or in /usr/lib/postgresql")
    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, user=user, cwd=folder)

        run("initdb", "--no-sync", "-U", "test", "-E", "UTF8", "--no-locale", "-A", "trust")
        options = f"-k {folder} -c listen_addresses= -c fsync=off -c timezone=Asia/Tokyo"
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", options, "start")
        try:
            with psycopg.connect(host=folder, user="test", dbname="postgres") as connection:
                yield connection
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def engine(request):
    dialect = request.param
    opened = {"duckdb": duckdb.connect, "sqlite": sqlite3.connect}.get(dialect)
    connection = opened(":memory:") if opened else request.getfixturevalue("postgres")

    def select(model, rows, table="rows", **options):
        rows = rows.assign(row_number=range(len(rows)))
        types = {name: TYPES.get(rows[name].dtype.kind, "TEXT") for name in rows}
        types |= dict.fromkeys(rows.select_dtypes("datetimetz"), "TIMESTAMPTZ")
        cursor = connection.cursor()
        cursor.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
        cursor.execute(
            f"CREATE TABLE {quoted(table)} ({', '.join(f'{quoted(n)} {t}' for n, t in types.items())})"
        )
        cells = [
            None if pd.isna(cell) else str(cell) if isinstance(cell, pd.Timestamp) else cell
            for row in rows.astype(object).to_numpy().tolist()
            for cell in row
        ]
        row = f"({', '.join(['%s' if dialect == 'postgres' else '?'] * rows.shape[1])})"
        cursor.execute(f"INSERT INTO {quoted(table)} VALUES {', '.join([row] * len(rows))}", cells)
        cursor.execute(model.to_sql(table, dialect, keep=["row_number"], **options))
        result = pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])
        return result.sort_values("row_number").reset_index(drop=True)

    select.dialect = dialect
    yield select
    connection.close() if opened else connection.rollback()
