import errno
import os
import stat
import subprocess
import sys

import pytest

from shrinkage.io.atomic import write_text, write_together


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
