"""Digests of everything that a kernel is compiled from, whatever the paths and dates of its files."""

import ast
import hashlib
import sys
import time
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

_PACKAGE = __name__.partition(".")[0]
_IMPORTED_AT = time.time()
_CONSTANT = (bool, int, float, str, type(None), np.generic, np.dtype)


class UnknownSource(Exception):
    """The source of the running code cannot be read, so what is compiled from it cannot be cached."""


class _Source(NamedTuple):
    digest: str
    imports: frozenset[str]


def digest(*parts: Any) -> str:
    """The SHA-256 of values whose `repr` is the same in every process."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def source_digest(function: FunctionType) -> str:
    """The digest of the modules of a function and of those in its closure, and of all that they import."""
    pending = {each.__module__ for each in _with_enclosed(function)}
    digests: dict[str, str] = {}
    while pending:
        module = pending.pop()
        source = _read(module)
        digests[module] = source.digest
        pending |= source.imports - digests.keys()
    return digest(sorted(digests.items()))


def describe(value: Any) -> Any:
    """Describe a function by its name, code, constants and closure, alike in every process."""
    value = getattr(value, "py_func", value)
    if isinstance(value, FunctionType):
        code = value.__code__
        named = [value.__globals__.get(name) for name in code.co_names]
        constants = [each for each in (*code.co_consts, *named) if isinstance(each, _CONSTANT)]
        closure = [describe(each) for each in _closure(value)]
        return value.__module__, value.__qualname__, code.co_code, constants, closure
    if isinstance(value, tuple):
        return [describe(each) for each in value]
    if isinstance(value, _CONSTANT):
        return value
    raise UnknownSource(f"a kernel's closure holds a {type(value).__name__}")


def _closure(function: FunctionType) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _with_enclosed(value: Any) -> Iterator[FunctionType]:
    value = getattr(value, "py_func", value)
    if isinstance(value, FunctionType):
        yield value
        yield from _with_enclosed(tuple(_closure(value)))
    elif isinstance(value, tuple):
        for each in value:
            yield from _with_enclosed(each)


@cache
def _read(name: str) -> _Source:
    """A module's digest, and the modules that it imports from its own package or from this one."""
    module = sys.modules.get(name)
    try:
        file = Path(getattr(module, "__file__", None) or "")
        text = file.read_bytes()
        # After an upgrade or an edit under a running program, the file is not what that program runs.
        if _IMPORTED_AT < file.stat().st_ctime <= time.time():
            raise UnknownSource(f"{file} has changed")
        statements = ast.parse(text).body
    except (OSError, SyntaxError, ValueError) as error:
        raise UnknownSource(name) from error
    imported = _imported(statements, getattr(module, "__package__", None))
    packages = {_PACKAGE, name.partition(".")[0]}
    return _Source(digest(text), frozenset(each for each in imported if each.partition(".")[0] in packages))


def _imported(statements: list[ast.stmt], package: str | None) -> Iterator[str]:
    for statement in statements:
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            parent = resolve_name("." * statement.level + (statement.module or ""), package)
            for alias in statement.names:
                child = f"{parent}.{alias.name}"
                yield child if child in sys.modules else parent
