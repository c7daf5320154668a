"""From a command's arguments to a table, and to a saved model."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from shrinkage.api.model import Model
from shrinkage.api.rows import Observations
from shrinkage.errors import InputError
from shrinkage.tables.files import SparseTable, find_column, read_table


def read_file(
    given: Mapping[str, Any], expected: Sequence[str | None], as_text: Sequence[str]
) -> pl.DataFrame | SparseTable:
    """`given` is the command's arguments."""
    options = {name: given[name] for name in ("separator", "decimal", "day_first", "sheet", "encoding")}
    if options["separator"] in (r"\t", "tab"):  # A tab is hard to type in a shell.
        options["separator"] = "\t"
    return read_table(given["file"], expected=[name for name in expected if name], as_text=as_text, **options)


def column(table: pl.DataFrame, name: str | None) -> pl.Series | None:
    return None if name is None else table[find_column(table.columns, name)]


def refuse_names(given: Mapping[str, Any], options: Sequence[str]) -> None:
    for option in options:
        if given.get(option):
            raise InputError(f"--{option} names a column, but an svmlight file has no names. Leave it out.")


def rows_for(model: Model, given: Mapping[str, Any], target: str | None = None) -> Observations:
    """The file's rows as this model reads them."""
    needed, categories = (model.encoding.needed, model.encoding.categories) if model.encoding else ((), ())
    labels = [target] if target and model.classes is not None and model.classes.dtype.kind in "OU" else []
    table = read_file(given, [*needed, target], [*categories, *labels])
    offset = given["offset"] or model.offset_column
    if model.has_offset and offset is None:
        raise InputError("This model was fitted with an offset. Name its column with --offset.")
    if isinstance(table, SparseTable):
        refuse_names(given, ("weight", "offset"))
        if model.encoding:
            raise InputError("This model needs named columns, which an svmlight file lacks. Give it a table.")
        first_index = table.first_index if model.first_index is None else model.first_index
        return Observations(table.features(model.n_inputs, first_index), table.labels)
    if model.first_index is not None:
        raise InputError("This model was fitted on an svmlight file, so the rows must be in that format too.")
    beside = [column(table, name) for name in (target, given.get("weight"), offset)]
    if not model.encoding:  # It was fitted on an array, so the other columns go by position.
        table = table.drop(series.name for series in beside if series is not None)
    return Observations(table, *beside)
