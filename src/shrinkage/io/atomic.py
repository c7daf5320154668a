"""All-or-nothing output: an error, a full disk or a kill leaves what was there before whole."""

import errno
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

FileName = str | os.PathLike[str]

# The `filename` of an OSError that came from standard output.
STANDARD_OUTPUT = "<stdout>"
# Output for a stream waits in memory up to this size, and then in a temporary file.
_SPOOL_BYTES = 1 << 24
# Linux gives up on a chain of links of this length.
_MOST_LINKS = 40
_DESCRIPTOR = re.compile(r"/(?:dev|proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")


@contextmanager
def writing(path: FileName | None) -> Iterator[BinaryIO]:
    """Yield a binary file whose content goes to `path` only if the block ends without an error.

    A regular file is replaced in one step. Standard output (None), a pipe, a device or an open descriptor
    such as /dev/stdout is written to at the end, and never truncated or replaced.
    """
    with ExitStack() as cleanup:
        draft = _draft_for(path, cleanup)
        yield draft.file
        draft.finish()
        draft.publish()


def write_text(path: FileName | None, text: str) -> None:
    """Write UTF-8 text, all or nothing."""
    with writing(path) as file:
        file.write(text.encode())


def write_together(texts: Mapping[Path, str]) -> None:
    """Write several texts, and replace no file until all of the new ones are on the disk."""
    with ExitStack() as cleanup:
        drafts = [_draft_for(path, cleanup) for path in texts]
        for draft, text in zip(drafts, texts.values(), strict=True):
            draft.file.write(text.encode())
            draft.finish()
        for draft in drafts:
            draft.publish()


class NamedStream:
    """A stream whose failures to write carry a file name, which Python's own leave out."""

    def __init__(self, stream: Any, name: FileName) -> None:
        self._stream, self._name = stream, name

    def write(self, content: Any) -> int:
        with _naming(self._name):
            return self._stream.write(content)

    def flush(self) -> None:
        with _naming(self._name):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._stream, name)
        return NamedStream(value, self._name) if name == "buffer" else value


class _Replacement:
    """A hidden file beside a regular one, which takes its place by a rename."""

    def __init__(self, path: Path, cleanup: ExitStack) -> None:
        self._path = path
        self._target = Path(os.path.realpath(path))  # A link stays a link.
        self._draft = self._target.with_name(f".shrinkage-{os.urandom(6).hex()}.tmp")
        # Not tempfile, whose files only their owner may read.
        self.file: Any = NamedStream(self._draft.open("xb"), path)
        cleanup.callback(self._draft.unlink, missing_ok=True)
        cleanup.callback(_abandon, self.file)
        if self._target.exists():
            if not os.access(self._target, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            shutil.copymode(self._target, self._draft)

    def finish(self) -> None:
        with _naming(self._path):
            self.file.flush()
            os.fsync(self.file.fileno())
            self.file.close()

    def publish(self) -> None:
        with _naming(self._path):
            self._draft.replace(self._target)


class _Spool:
    """Output that waits to be copied to a stream."""

    def __init__(self, path: Path | None, cleanup: ExitStack) -> None:
        self._path = path
        spool = tempfile.SpooledTemporaryFile(_SPOOL_BYTES)  # noqa: SIM115  `cleanup` closes it.
        self.file: Any = NamedStream(spool, "$TMPDIR")
        cleanup.callback(_abandon, spool)

    def finish(self) -> None:
        self.file.flush()
        self.file.seek(0)

    def publish(self) -> None:
        with _naming(self._path or STANDARD_OUTPUT), _opened(self._path) as stream:
            shutil.copyfileobj(self.file, stream)
            stream.flush()


def _draft_for(name: FileName | None, cleanup: ExitStack) -> _Replacement | _Spool:
    if name is None:
        return _Spool(None, cleanup)
    path = Path(name)
    with _naming(path):
        if _descriptor(path):
            return _Spool(path, cleanup)
        try:
            mode = path.stat().st_mode
        except FileNotFoundError:
            mode = stat.S_IFREG
        if stat.S_ISDIR(mode):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        return _Replacement(path, cleanup) if stat.S_ISREG(mode) else _Spool(path, cleanup)


def _descriptor(path: Path) -> re.Match[str] | None:
    """Find the open descriptor that a path names, if any. Resolving it would give the file behind that."""
    for _ in range(_MOST_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        if match := _DESCRIPTOR.fullmatch(str(path)):
            return match
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


@contextmanager
def _opened(path: Path | None) -> Iterator[BinaryIO]:
    """Open a stream so that what is written follows whatever has been written to it before."""
    if path is None:
        sys.stdout.flush()
        yield sys.stdout.buffer
        return
    descriptor = _descriptor(path)
    if descriptor is None or descriptor["process"] not in (None, str(os.getpid())):
        with path.open("ab") as file:
            yield file
        return
    number = int(descriptor["number"])
    if standard := {1: sys.__stdout__, 2: sys.__stderr__}.get(number):
        standard.flush()
        number = standard.fileno()
    # Opening the path afresh would not share the position that the shell and later commands write at.
    with open(number, "wb", closefd=False) as file:
        yield file


def _abandon(file: Any) -> None:
    """Close a file whose unwritten content no longer matters."""
    with suppress(OSError):
        file.close()


@contextmanager
def _naming(name: FileName) -> Iterator[None]:
    """Make an OSError name the caller's file, and not the draft or nothing."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(name)) from None
