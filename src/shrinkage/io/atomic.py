"""Writing files so that a full disk or a kill leaves the old ones whole."""

import errno
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

FileName = str | os.PathLike[str]


def write_text(path: FileName, text: str) -> None:
    write_together({Path(path): text})


def write_together(texts: Mapping[Path, str]) -> None:
    """No file is replaced until all of the new ones are on the disk."""
    with ExitStack() as cleanup:
        moves = []
        for path, text in texts.items():
            with _blaming(path):
                if path.exists() and not path.is_file():
                    path.write_bytes(text.encode())  # A pipe or a device must not be replaced by a file.
                    continue
                real = path.resolve()  # A link stays a link.
                draft = real.with_name(f".shrinkage-{os.urandom(6).hex()}.tmp")
                cleanup.callback(draft.unlink, missing_ok=True)
                _write_draft(draft, real, text)
                moves.append((path, draft, real))
        for path, draft, real in moves:
            with _blaming(path):
                draft.replace(real)


def _write_draft(draft: Path, replaces: Path, text: str) -> None:
    # Not tempfile, whose files only their owner may read.
    with draft.open("xb") as file:
        if replaces.exists():
            if not os.access(replaces, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            shutil.copymode(replaces, draft)
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """An error names the caller's file, not the draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
