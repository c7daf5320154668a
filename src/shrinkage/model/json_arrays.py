"""Arrays as JSON values. Python writes the shortest text that reads back as the same float."""

import datetime
import math
from decimal import Decimal
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError

# Below this size a plain list is easier to read than it is wasteful.
SMALLEST_SPARSE = 1000
# An index and a value take the room of about five zeros, so beyond this share a list is shorter.
DENSEST_SPARSE = 0.25
# The labels that an array of objects may hold and JSON has no type for.
_FROM_TEXT: dict[str, Any] = {
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "Timestamp": datetime.datetime.fromisoformat,
    "Decimal": Decimal,
}


def write_numbers(array: Array) -> Any:
    indices = np.flatnonzero(array)
    if array.size < SMALLEST_SPARSE or len(indices) > DENSEST_SPARSE * array.size:
        return array.tolist()
    return {"shape": list(array.shape), "indices": indices.tolist(), "values": array.flat[indices].tolist()}


def read_numbers(saved: Any) -> Array:
    if not isinstance(saved, dict):
        return _finite(saved)
    indices, values = np.array(saved["indices"] or np.zeros(0, int)), _finite(saved["values"])
    if indices.shape != values.shape or (np.diff(indices, prepend=-1) <= 0).any():
        raise ValueError
    array = np.zeros(math.prod(saved["shape"]))
    array[indices] = values
    return array.reshape(saved["shape"])


def _finite(saved: Any) -> Array:
    array = np.array(saved)
    if not array.ndim or array.dtype.kind not in "if" or not np.isfinite(array).all():
        raise ValueError
    return array.astype(np.float64)


def write_with_gaps(array: Array) -> Any:
    return np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist()


def read_with_gaps(saved: Any) -> Array:
    cells = np.array(saved, object)
    gaps = np.equal(cells, np.array(None))
    return np.where(gaps, np.nan, _finite(np.where(gaps, 0, cells).tolist()))


def write_labels(labels: Array) -> Any:
    kind = labels.dtype.kind
    if kind in "biuf":
        return {"type": labels.dtype.name, "values": labels.tolist()}
    if kind in "Mm":
        return {"type": labels.dtype.name, "values": labels.astype(np.int64).tolist()}
    if kind == "S":
        return {"type": "bytes", "values": [label.decode("latin-1") for label in labels.tolist()]}
    values = [label.item() if isinstance(label, np.generic) else label for label in labels.tolist()]
    if all(isinstance(label, str | int | float) for label in values):
        return {"type": "str" if kind == "U" else "object", "values": values}
    if (name := type(values[0]).__name__) not in _FROM_TEXT:
        raise InputError(f"Classes of the type {name} cannot be saved. Fit with text or numbers as labels.")
    return {"type": name, "values": [str(label) for label in values]}


def read_labels(saved: Any) -> Array:
    name, values = saved["type"], saved["values"]
    if not all(isinstance(label, str | int | float) for label in values) or len(set(values)) < len(values):
        raise ValueError
    if name in _FROM_TEXT:
        return np.array([_FROM_TEXT[name](label) for label in values], object)
    labels = np.array([label.encode("latin-1") for label in values] if name == "bytes" else values, name)
    if write_labels(labels) != saved:  # NumPy would cast 0.5 to 0, and any text to True.
        raise ValueError
    return labels
