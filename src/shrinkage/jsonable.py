"""Results as values that `json.dumps` takes."""

import math
from typing import Any


def jsonable(value: Any) -> Any:
    """JSON has no NaN, no NumPy values, and no dates, which a class's label may be."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {name: jsonable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)
