import errno
import os
import stat
import subprocess
import sys

import polars as pl
import pytest

from shrinkage.io.atomic import write_text, write_together, writing


def test_a_full_disk_leaves_every_old_file_whole_and_no_draft(tmp_path, monkeypatch):
    files = [tmp_path / "first", tmp_path / "second"]
    for file in files:
        file.write_text("old")
    room = [True]

    def fsync(_):
        if not room:
            raise OSError(errno.ENOSPC, "No space left on device")
        room.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match=r"No space left.*second"):
        write_together(dict.fromkeys(files, "new"))
    assert {file: file.read_text() for file in tmp_path.iterdir()} == dict.fromkeys(files, "old")


def test_a_process_that_dies_while_writing_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    code = (
        "import os; from shrinkage.io.atomic import write_text\n"
        "os.fsync = lambda _: os._exit(9); write_text('file', 'new')"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 9
    assert (tmp_path / "file").read_text() == "old"


def test_a_new_file_has_normal_permissions_and_an_old_one_keeps_its_own(tmp_path):
    ours, plain = tmp_path / "ours", tmp_path / "plain"
    write_text(ours, "a")
    plain.write_text("a")
    assert ours.stat().st_mode == plain.stat().st_mode
    ours.chmod(0o640)
    write_text(ours, "é")
    assert (stat.S_IMODE(ours.stat().st_mode), ours.read_bytes()) == (0o640, "é".encode())


def test_a_link_stays_a_link(tmp_path):
    (tmp_path / "latest").symlink_to(tmp_path / "real")
    write_text(tmp_path / "latest", "new")
    assert (tmp_path / "latest").is_symlink() and (tmp_path / "real").read_text() == "new"


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_text(tmp_path / "pipe", "text")
        assert reader.read() == "text"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("form", ["/dev/fd/{}", "/proc/self/fd/{}", "/proc/thread-self/fd/{}"])
@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("mode", ["ab", "wb"])
def test_an_open_descriptor_is_written_at_its_position(tmp_path, form, linked, mode):
    with (tmp_path / "log").open(mode, buffering=0) as log:
        name = form.format(log.fileno())
        if linked:
            (tmp_path / "first").symlink_to(name)
            (name := tmp_path / "second").symlink_to("first")
        log.write(b"before ")
        write_text(name, "ours")
        log.write(b" after")
    assert (tmp_path / "log").read_text() == "before ours after"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_standard_streams_and_a_parents_descriptor_append_to_a_log(tmp_path):
    code = """
import os, sys
from shrinkage.__main__ import _mute_native_messages
from shrinkage.io.atomic import write_text
_mute_native_messages()
print("printed")
for name in "/dev/stdout", "/dev/stderr", None, f"/proc/{os.getppid()}/fd/{sys.argv[1]}":
    write_text(name, "written\\n")
"""
    (tmp_path / "log").write_text("old\n")
    with (tmp_path / "log").open("ab") as log:
        subprocess.run([sys.executable, "-c", code, str(log.fileno())], stdout=log, stderr=log, check=True)
    assert (tmp_path / "log").read_text().split() == ["old", "printed", *["written"] * 4]


@pytest.mark.parametrize("name", [None, "new", "old"])
def test_an_error_part_way_writes_nothing_and_is_not_blamed_on_the_output(tmp_path, capsys, name):
    (tmp_path / "old").write_text("old")
    with pytest.raises(OSError) as caught, writing(name and tmp_path / name) as file:
        file.write(b"half")
        raise OSError(errno.EIO, "An input failed")
    assert caught.value.filename is None and capsys.readouterr().out == ""
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"old": "old"}


def test_polars_can_write_pieces_to_a_file_and_to_standard_output(tmp_path, capsys):
    for path in (tmp_path / "out", None):
        with writing(path) as file:
            file.write(b"x\n")
            pl.DataFrame({"x": [1, 2]}).write_csv(file, include_header=False)
            file.write(b"3\n")
    assert (tmp_path / "out").read_text() == capsys.readouterr().out == "x\n1\n2\n3\n"


@pytest.mark.parametrize("name", ["", "missing/file", "loop"])
def test_a_path_that_cannot_be_written_is_named_before_the_work_is_done(tmp_path, name):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OSError) as caught, writing(tmp_path / name):
        pytest.fail("the block ran")
    assert caught.value.filename == str(tmp_path / name)
