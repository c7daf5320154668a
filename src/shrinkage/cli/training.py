"""From a command's file and column options to what the fit takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from shrinkage.api.options import LOGISTIC
from shrinkage.api.rows import Observations
from shrinkage.arrays import Array
from shrinkage.cli.reading import read_file, refuse_names
from shrinkage.errors import InputError
from shrinkage.tables.files import SparseTable, find_column
from shrinkage.tables.names import list_names, match_names
from shrinkage.tables.target import read_target

# The options that name one column, which is then no feature; and those that name several.
ROLES = ("target", "weight", "offset", "group", "folds")
LISTS = ("drop", "categorical", "unpenalised", "splines", "keep")


@dataclass(frozen=True)
class TrainingSet:
    """`settings` are the options that depend on the file."""

    observations: Observations
    settings: dict[str, Any]
    first_index: int | None = None


def training_set(given: Mapping[str, Any]) -> TrainingSet:
    """`given` is the command's arguments."""
    cv = _without_column(given["folds"] or "10")
    given = {**given, "folds": given["folds"] if cv is None else None}
    if given["folds"] and given["group"]:
        raise InputError("--folds with a column already says which rows stay together. Leave out --group.")
    as_text = [*_spellings(given["categorical"]), *filter(None, [given["group"], given["folds"]])]
    table = read_file(given, [given[role] for role in ROLES], as_text)
    if isinstance(table, SparseTable):
        refuse_names(given, [*ROLES[1:], *LISTS, "interactions"])
        observations = Observations(table.matrix, table.labels, groups=table.groups)
        return TrainingSet(
            observations, {"family": _family(given, table.labels), "cv": cv}, table.first_index
        )
    if given["target"] is None:
        raise InputError(f"Name the column to predict with --target: one of {list_names(table.columns)}.")

    roles = {role: find_column(table.columns, given[role]) for role in ROLES if given[role] is not None}
    lists = {option: _listed(table.columns, given.get(option)) for option in LISTS}
    _refuse_clashes(roles, lists)
    X = table.drop({*roles.values(), *lists["drop"]})
    if not X.width:
        raise InputError("No column is left to predict from. Add one, or --drop fewer.")
    beside = {role: table[name] for role, name in roles.items()}
    y, family = _target(beside["target"], given)
    groups = beside.get("folds", beside.get("group"))
    settings = {
        "family": family,
        "cv": max(table.height, 2) if cv is None else cv,  # More folds than labels gives each its own.
        "categorical": lists["categorical"],
        "penalty_factor": dict.fromkeys(lists["unpenalised"], 0.0) or None,
        "splines": lists["splines"],
        "keep": lists["keep"],
        "interactions": [
            one for value in given.get("interactions") or () for one in _products(X.columns, value)
        ],
    }
    return TrainingSet(Observations(X, y, beside.get("weight"), beside.get("offset"), groups), settings)


def _without_column(folds: str) -> int | str | None:
    return int(folds) if folds.removeprefix("-").isdecimal() else folds if folds in ("loo", "time") else None


def _spellings(values: list[str] | None) -> list[str]:
    return [name for value in values or () for name in (value, *value.split(","))]


def _listed(columns: list[str], values: list[str] | None) -> list[str]:
    """A comma separates names, unless a column has it in its own."""
    names = []
    for value in values or ():
        names += value.split(",") if match_names([value], columns) == [None] else [value]
    return [find_column(columns, name) for name in names]


def _products(columns: list[str], value: str) -> list[str]:
    """A comma separates products, unless it is in the name of a column there."""
    return [value] if any("," in name and name in value for name in columns) else value.split(",")


def _refuse_clashes(roles: dict[str, str], lists: dict[str, list[str]]) -> None:
    taken: dict[str, str] = {}
    for option, name in [*roles.items(), *((key, name) for key in LISTS for name in lists[key])]:
        earlier = taken.get(name, option)
        if earlier != option and (option != "drop" or earlier == "target"):
            raise InputError(
                f"Column {name!r} is named by both --{earlier} and --{option}. Keep one of them."
            )
        if option in (*ROLES, "drop"):
            taken[name] = option


def _target(series: pl.Series, given: Mapping[str, Any]) -> tuple[pl.Series, str]:
    """Text that means numbers becomes numbers first, so that '?' among prices makes no classes."""
    target = read_target(series, series.name, "auto", given["decimal"])
    known = target.values[~target.missing]
    family = _family(given, known)
    if family != "gaussian" and known.dtype.kind == "f" and not series.dtype.is_temporal():
        series = pl.Series(series.name, target.values, nan_to_null=True)
        if (known % 1 == 0).all() and (np.abs(known) < 2**53).all():
            series = series.cast(pl.Int64)
    return series, family


def _family(given: Mapping[str, Any], known: Array) -> str:
    if given["family"] != "auto":
        return given["family"]
    labelled = known.dtype.kind not in "iuf" or len(np.unique(known)) == 2
    return LOGISTIC if labelled and not given["log_target"] else "gaussian"
