"""From the keys of a version 1 model file to those of the present version."""

from typing import Any

from shrinkage.model.typed_json import Damage


def migrate(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 1 kept `encoding` beside `terms`, which was null without products or splines."""
    saved = dict(saved)
    try:
        encoding, sds = saved.pop("encoding"), saved["sds"]
        terms = saved.get("terms") or {"inputs": sds["shape"][0] if isinstance(sds, dict) else len(sds)}
        # Such a model goes on reading cells by the looser rules that it was saved under.
        saved["terms"] = terms | {"encoding": None if encoding is None else encoding | {"strict": False}}
    except (LookupError, TypeError):
        raise Damage("'encoding', 'sds' or 'terms' is missing or malformed") from None
    return saved
