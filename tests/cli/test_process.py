"""The terminal, signals, pipes and what a command imports."""

import os
import subprocess
import sys

import numba
import polars as pl
import pytest

from shrinkage.api import fitting
from shrinkage.cli import terminal

FIT = "fit houses.csv --target price"
HEAVY = {"numba", "sklearn", "matplotlib", "polars", "numpy"}


@pytest.mark.parametrize(
    ("line", "allowed"),
    [
        ("--help", set()),
        ("fit --help", set()),
        ("predict out houses.csv", {"numpy", "polars"}),
        ("evaluate out houses.csv", {"numpy", "polars"}),
        (f"{FIT} --out out", {"numpy", "polars", "numba"}),
    ],
)
def test_a_command_imports_only_what_it_uses(run, houses, line, allowed):
    run(f"{FIT} --out out")
    code = (
        "import sys; from shrinkage.cli import main; assert not main(); print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, *line.split()], capture_output=True, text=True, check=True
    )
    assert HEAVY & set(done.stderr.split()) == allowed


@pytest.mark.parametrize("rows", [1, 20_000])
def test_a_closed_pipe_ends_quietly(run, houses, rows):
    run(f"{FIT} --out out")
    houses.sample(rows, replace=True, random_state=0).to_csv("new.csv", index=False)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        command = [sys.executable, "-m", "shrinkage", "predict", "out", "new.csv"]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    assert done.returncode != 0 and done.stderr == b""


@pytest.mark.parametrize("how", ["--no-stream", "--stream"])
def test_a_file_that_makes_polars_panic_gets_one_line(tmp_path, how):
    file = tmp_path / "rows.parquet"
    pl.DataFrame({"x": range(50), "y": range(50)}).write_parquet(file, compression="uncompressed")
    data = file.read_bytes()
    for at in range(4, len(data)):
        file.write_bytes(data[:at] + b"\0" + data[at + 1 :])
        try:
            pl.read_parquet(file)
        except pl.exceptions.PanicException:
            break
        except (pl.exceptions.PolarsError, OSError):
            continue
    else:
        pytest.skip("this version of Polars does not panic")
    command = [sys.executable, "-m", "shrinkage", "fit", file, "--target", "y", how]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "damaged" in done.stderr


def failing_with(error):
    def fit_model(*_):
        raise error

    return fit_model


def test_ctrl_c_ends_quietly_and_writes_nothing(run, houses, monkeypatch):
    monkeypatch.setattr(fitting, "fit_model", failing_with(KeyboardInterrupt))
    assert run(f"{FIT} --out out") == (130, "", "")
    assert os.listdir() == ["houses.csv"]


def test_even_a_bug_gives_no_traceback(run, houses, monkeypatch):
    monkeypatch.setattr(fitting, "fit_model", failing_with(KeyError("oops")))
    assert "unexpected KeyError: 'oops'" in run(FIT).error()


def test_progress_shows_on_a_terminal_only(run, houses, monkeypatch):
    assert run(FIT).err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    for options in ("--model additive", "--model additive --stream", "--stream"):
        shown = run(f"{FIT} {options}").err
        assert "Fitting" in shown and "100%" in shown.rpartition("Fitting")[2]
    outcome = run(f"{FIT} --model linear --json")
    assert "Fitting" in outcome.err and "100%" in outcome.err
    assert outcome.json()["rows"] == 90


def test_compiling_is_announced_once(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with terminal.progress():
        double = numba.njit(lambda x: 2 * x)
        assert (double(1), double(0.5)) == (2, 1)
    assert capsys.readouterr().err.count("Compiling") == 1


def test_names_stay_text_in_the_terminal(run, houses):
    houses.rename(columns={"area": "[red]<script>\x1b[2J"}).to_csv("houses.csv", index=False)
    for text in (run(FIT).out, run("fit houses.csv").err):
        assert "[red]<script>" in text and "\x1b" not in text


def test_with_no_command_it_lists_them(run):
    assert all(command in run("").out for command in ("fit", "predict", "evaluate", "demo"))
    assert run("--version").out.startswith("shrinkage 0.")
