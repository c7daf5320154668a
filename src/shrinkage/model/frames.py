"""Results as a dataframe of the user's own library."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from shrinkage.arrays import Array

if TYPE_CHECKING:
    from shrinkage.model.model import Model

Library: TypeAlias = Literal["pandas", "polars", "pyarrow"]
_LIBRARIES: dict[str, Library] = {
    "pandas": "pandas",
    "dask": "pandas",
    "polars": "polars",
    "pyarrow": "pyarrow",
}


def library_of(X: object) -> Library | None:
    """The library that a table belongs to; None for an array or a file."""
    if not hasattr(type(X), "columns"):
        return None
    packages = (kind.__module__.partition(".")[0] for kind in type(X).__mro__)
    return next((_LIBRARIES[package] for package in packages if package in _LIBRARIES), None)


def frame_like(columns: Mapping[str, Any], X: object, model: "Model | None", has_gaps: bool = True) -> Any:
    """A frame of X's kind, else of the kind that the model was fitted on, else Polars. NaN is missing."""
    library = _library(X, model)
    if library == "pandas":
        import pandas as pd

        return pd.DataFrame(columns)
    import polars as pl

    frame = pl.DataFrame(dict(columns), nan_to_null=has_gaps)
    return frame.to_arrow() if library == "pyarrow" else frame


def frame_of_matrix(matrix: Array, names: Sequence[str], X: Any, model: "Model") -> Any:
    """The same for a complete matrix with a row for each of X's, which keeps a pandas index."""
    if _library(X, model) != "pandas":
        return frame_like(dict(zip(names, matrix.T, strict=True)), X, model, has_gaps=False)
    import pandas as pd

    return pd.DataFrame(matrix, X.index if isinstance(X, pd.DataFrame) else None, list(names), copy=False)


def _library(X: object, model: "Model | None") -> Library:
    library = library_of(X) or (model and model.library) or "polars"
    # A model file may be opened where the library that it was fitted with is absent.
    return library if find_spec(library) else "polars"
