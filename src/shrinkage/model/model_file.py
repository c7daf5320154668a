"""The model file: one JSON object with a format name, a version, a record's fields and a checksum."""

import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from shrinkage.errors import InputError
from shrinkage.io.atomic import FileName
from shrinkage.model.typed_json import Damage, from_json, to_json
from shrinkage.model.version_1 import migrate

Record = TypeVar("Record")

FORMAT = "shrinkage model"
# Raise it with any release whose files an earlier release could not read.
VERSION = 2
# Some 40 million coefficients. Parsing takes several times a file's size in memory.
MOST_BYTES = 10**9


def to_text(record: Any) -> str:
    """The file's text, with one key to a line, so that the file can be read and compared."""
    saved = to_json(record)
    saved = {"format": FORMAT, "version": VERSION, **saved, "checksum": _checksum(saved)}
    lines = (f' "{key}": {json.dumps(value, allow_nan=False)}' for key, value in saved.items())
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    if len(text) > MOST_BYTES:
        raise InputError(
            f"The model would take {len(text):,} bytes, and a model file holds {MOST_BYTES:,}. "
            "Use an L1 penalty or fewer features, or pickle the estimator."
        )
    return text


def read(path: FileName, kind: type[Record], contradiction: Callable[[Record], str | None]) -> Record:
    """The saved record. `contradiction` says what, if anything, is wrong between its fields."""
    name = repr(str(path))
    if (size := Path(path).stat().st_size) > MOST_BYTES:
        raise InputError(f"{name} has {size:,} bytes, more than any model file. Name the model.json instead.")
    try:
        saved = _fields(Path(path).read_bytes(), name)
        version, checksum = saved.pop("version"), saved.pop("checksum", None)
        record = from_json(kind, migrate(saved) if version == 1 else saved)
        if problem := contradiction(record):
            raise Damage(problem)
        if checksum not in (None, _checksum(saved)):
            raise Damage("its values do not match its 'checksum' (after an edit on purpose, delete that key)")
    except Damage as damage:
        raise InputError(f"The model file {name} is damaged: {damage}. Restore it, or fit again.") from None
    return record


def _fields(data: bytes, name: str) -> dict[str, Any]:
    try:
        saved = json.loads(data)
    except (ValueError, RecursionError) as error:
        if data.lstrip()[:1] in (b"{", b""):
            raise Damage(f"it is cut short or is not JSON ({error})") from None
        saved = None
    if not isinstance(saved, dict) or saved.pop("format", None) != FORMAT:
        raise InputError(
            f"{name} is not a shrinkage model file. "
            "Name the model.json that `shrinkage fit --out` wrote, or a file from model.save()."
        )
    version = saved.get("version")
    if type(version) is not int or version < 1:
        raise Damage("'version' must be a whole number from 1")
    if version > VERSION:
        raise InputError(
            f"The model file {name} has version {version}, which is newer than this shrinkage reads "
            f"({VERSION}). Upgrade shrinkage to read it."
        )
    return saved


def _checksum(saved: dict[str, Any]) -> str:
    """The checksum of the values, not of the bytes: indentation and line ends may change on the way."""
    return f"{zlib.crc32(json.dumps(saved, sort_keys=True).encode()):08x}"
