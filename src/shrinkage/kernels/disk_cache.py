"""The cache of compiled kernels: one checksummed file for each source, signature and machine.

Numba's own cache looks only at the kernel's file, not at what it calls, and processes that share its
index overwrite each other's entries. Here a file that is missing or damaged costs only a compilation.
"""

import hashlib
import os
import pickle
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from shrinkage.kernels.fingerprint import describe, digest, source_digest

_SUFFIX = ".kernel"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# Entries of other versions may still be in use, so they go only when nothing has loaded them for this long.
_UNUSED_SECONDS = 30 * 24 * 3600
_TOOLCHAIN = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")


class DiskCache(NullCache):
    """One kernel's entries. Numba's dispatcher calls these methods before and after it compiles."""

    def __init__(self, function: FunctionType) -> None:
        self._label = function.__name__
        self._function = digest(source_digest(function), describe(function))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # Loading needs none of the rest that Numba sets up to compile.
        name = self._file_name(sig, target_context.codegen())
        for folder in _folders():
            # Unpickling may raise anything, and compiling again is always right.
            with suppress(Exception):
                content = (folder / name).read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if checksum == _checksum(name, payload):
                    with suppress(OSError):
                        os.utime(folder / name)
                    return CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # The code holds addresses of this process.
            return
        name, payload = self._file_name(sig, cres.codegen), dumps(cres._reduce())
        for folder in _folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                _remove_unused(folder)
                _write_whole(folder / name, _checksum(name, payload) + payload)
                return

    def _file_name(self, signature: Any, codegen: Any) -> str:
        arguments = [_describe_type(each) for each in getattr(signature, "args", signature)]
        settings = [str(getattr(config, name, None)) for name in _SETTINGS]
        key = digest(self._function, arguments, codegen.magic_tuple(), _TOOLCHAIN, settings)
        return f"{self._label}-{key[:32]}{_SUFFIX}"


def _describe_type(kind: Any) -> Any:
    """A Numba type in words. A named tuple's own name leaves out its fields."""
    if isinstance(kind, numba.types.BaseTuple):
        members = [_describe_type(each) for each in kind]  # type: ignore[attr-defined]
        return str(kind), getattr(kind, "fields", None), members
    return str(kind)


def _folders() -> list[Path]:
    """The folders that may hold entries, in the order that they are tried."""
    if chosen := getattr(config, "CACHE_DIR", None):
        return [Path(chosen, "shrinkage")]
    user = (
        os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    )
    folders = [Path(__file__).with_name("__pycache__"), Path(user, "shrinkage")]
    return [folder for folder in folders if folder.is_absolute()]  # Without a home, ~ stays as it is.


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def _write_whole(file: Path, content: bytes) -> None:
    draft = file.with_name(f"draft-{os.urandom(8).hex()}{_SUFFIX}")
    try:
        draft.write_bytes(content)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _remove_unused(folder: Path) -> None:
    for file in folder.glob(f"*{_SUFFIX}"):
        with suppress(OSError):
            if file.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                file.unlink()
