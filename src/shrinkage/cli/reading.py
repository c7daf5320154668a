"""From a command's arguments to a table, and to a saved model."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from shrinkage.cli import outcomes
from shrinkage.columns.names import find_column
from shrinkage.errors import InputError
from shrinkage.io.files import read_table
from shrinkage.io.svmlight import SparseTable
from shrinkage.model.model import Model
from shrinkage.targets.rows import Observations

_BESIDE = ("weight", "trials", "strata")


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


def rows_for(model: Model, given: Mapping[str, Any], with_target: bool = False) -> Observations:
    """The file's rows as this model reads them."""
    needed, categories = (model.encoding.needed, model.encoding.categories) if model.encoding else ((), ())
    targets = _target_names(model, given) if with_target else []
    labels = targets if model.classes is not None and model.classes.dtype.kind in "OU" else []
    table = read_file(given, [*needed, *targets], [*categories, *labels, *filter(None, [given["strata"]])])
    outcomes.check_offset(model, given)
    if isinstance(table, SparseTable):
        refuse_names(given, ("offset", "exposure", *_BESIDE))
        if model.encoding:
            raise InputError("This model needs named columns, which an svmlight file lacks. Give it a table.")
        first_index = table.first_index if model.first_index is None else model.first_index
        return Observations(table.features(model.n_inputs, first_index), table.labels)
    if model.first_index is not None:
        raise InputError("This model was fitted on an svmlight file, so the rows must be in that format too.")
    decimal, beside = given["decimal"], {role: column(table, given.get(role)) for role in _BESIDE}
    source, is_exposure = outcomes.offset_source(table.columns, given, model.offset_column)
    offset = outcomes.offset_of(table, source, is_exposure, decimal)
    value = None
    if targets and model.family == "cox":
        targets[-1], value = outcomes.event_source(table.columns, targets[-1])
    y = [table[find_column(table.columns, name)] for name in targets]
    used = {source, *(series.name for series in (*y, *beside.values()) if series is not None)}
    if y and model.family == "cox":
        y[-1] = outcomes.events_of(y[-1], value, decimal, training=False)
    elif y and beside["trials"] is not None:
        y[0] = outcomes.shares_of(y[0], beside["trials"], decimal)
    if not model.encoding:  # It was fitted on an array, so the other columns go by position.
        table = table.drop(filter(None, used))
    target = pl.DataFrame(y) if len(y) > 1 else y[0] if y else None
    return Observations(table, target, beside["weight"], offset, None, beside["trials"], beside["strata"])


def _target_names(model: Model, given: Mapping[str, Any]) -> list[str]:
    """The model's own, unless the command gives others. Cox's are (start,) time and event."""
    if model.family == "cox":
        saved = (None, None, None, *model.targets)[-3:]
        asked = given["start"], (given["target"] or [None])[0], given["event"]
        start, time, event = (name or own for name, own in zip(asked, saved, strict=True))
        if time is None or event is None:
            raise InputError("The model does not know its columns' names. Give --target and --event.")
        return [start, time, event] if start else [time, event]
    for option in ("event", "start"):
        if given[option]:
            raise InputError(f"--{option} is for a Cox model, and this one is {model.family}. Leave it out.")
    names = given["target"] or model.targets or filter(None, [model.target])
    several = given["target"] and len(given["target"]) < len(model.targets)
    return [part for name in names for part in (name.split(",") if several else [name])]


def check_strata(model: Model, given: Mapping[str, Any]) -> None:
    stratified = any(each.stratum is not None for each in model.baseline)
    if stratified and given["strata"] is None:
        raise InputError("This model was fitted with strata. Name their column with --strata.")
    if given["strata"] is not None and not stratified:
        raise InputError("This model was fitted without strata. Leave out --strata.")
