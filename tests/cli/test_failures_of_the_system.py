"""What the command says when the system fails it."""

import errno
import os
import subprocess
import sys

import pytest
import typer

from shrinkage import cli


def failing_with(error, monkeypatch):
    def fail():
        print("so far")
        raise error

    monkeypatch.setattr(cli, "COMMANDS", (fail,))
    return cli.main(["fail"])


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EPIPE, errno.ECONNREFUSED])
def test_an_error_without_a_file_name_is_not_blamed_on_standard_output(number, monkeypatch, capsys):
    assert failing_with(OSError(number, os.strerror(number)), monkeypatch) == 1
    out, err = capsys.readouterr()
    assert out == "so far\n" and os.strerror(number) in err and "standard output" not in err


def version_into(output, *flags):
    command = [sys.executable, *flags, "-m", "shrinkage", "--version"]
    done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True)
    return done.returncode, done.stderr.splitlines()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("flags", [[], ["-u"]])
def test_full_standard_output_is_named_and_a_closed_pipe_is_quiet(flags):
    with open("/dev/full", "w") as full:
        status, (message,) = version_into(full, *flags)
    assert status == 1 and "standard output: No space left" in message
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        assert version_into(pipe, *flags) == (141, [])


def test_arguments_are_not_expanded_on_windows(monkeypatch, capsys):
    def echo(word: str):
        print(word)

    monkeypatch.setattr(cli, "COMMANDS", (echo,))
    monkeypatch.setattr(sys, "argv", ["shrinkage", "echo", "~/$PATH"])
    monkeypatch.setattr(typer.core, "os", type("Windows", (), vars(os) | {"name": "nt"}))
    assert cli.main() == 0 and capsys.readouterr().out == "~/$PATH\n"
