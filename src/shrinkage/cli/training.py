"""From a command's file and column options to what the fit takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from shrinkage.arrays import Array
from shrinkage.cli import outcomes
from shrinkage.cli.reading import read_file, refuse_names
from shrinkage.cli.settings import named_numbers
from shrinkage.columns.arrays import looks_like_classes
from shrinkage.columns.levels import level_text, loose_key
from shrinkage.columns.names import find_column, list_names, match_names
from shrinkage.columns.target import read_target
from shrinkage.errors import InputError
from shrinkage.io.svmlight import SparseTable
from shrinkage.spec.model_spec import LOGISTIC
from shrinkage.targets.rows import Observations

# The options that name one column, which is then no feature; and those that name several.
ROLES = ("target", "weight", "offset", "group", "folds")
# Those that only a fit in memory takes.
MORE_ROLES = ("exposure", "trials", "start", "strata")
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
    as_text = [*_spellings(given["categorical"]), *filter(None, map(given.get, ("group", "folds", "strata")))]
    targets = [given["target"]] if isinstance(given["target"], str) else given["target"]
    table = read_file(given, [*_spellings(targets), *(given[role] for role in ROLES[1:])], as_text)
    if isinstance(table, SparseTable):
        refuse_names(given, [*ROLES[1:], *MORE_ROLES, *LISTS, "event", "interactions", "feature_groups"])
        observations = Observations(table.matrix, table.labels, groups=table.groups)
        settings = {"family": _family(given, table.labels), "cv": cv, **_bounds(given, None)}
        settings["class_weight"] = _class_weight(given, table.labels)
        return TrainingSet(observations, settings, table.first_index)
    if given["target"] is None:
        raise InputError(f"Name the column to predict with --target: one of {list_names(table.columns)}.")

    named = [role for role in (*ROLES[1:], *MORE_ROLES) if given.get(role) is not None]
    targets = _listed(table.columns, targets)
    roles = {"target": targets[0]} | {role: find_column(table.columns, given[role]) for role in named}
    if given.get("event"):
        roles["event"] = outcomes.event_source(table.columns, given["event"])[0]
    lists = {option: _listed(table.columns, given.get(option)) for option in LISTS}
    for target in targets:
        _refuse_clashes(roles | {"target": target}, lists)
    X = table.drop({*targets, *roles.values(), *lists["drop"]})
    if not X.width:
        raise InputError("No column is left to predict from. Add one, or --drop fewer.")
    beside = {role: table[name] for role, name in roles.items()}
    y, family = _outcome(table, targets, beside, given)
    offset = outcomes.offset_of(table, *outcomes.offset_source(table.columns, given, None), given["decimal"])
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
        "feature_groups": _feature_groups(X.columns, given.get("feature_groups")),
        "class_weight": _class_weight(given, y),
        **_bounds(given, X.columns),
    }
    more = {role: beside.get(role) for role in ("strata", "trials")}
    return TrainingSet(Observations(X, y, beside.get("weight"), offset, groups, **more), settings)


def _outcome(
    table: pl.DataFrame, targets: list[str], beside: dict[str, pl.Series], given: Mapping[str, Any]
) -> tuple[pl.Series | pl.DataFrame, str]:
    """y and its family."""
    family, decimal = given["family"], given["decimal"]
    if len(set(targets)) < len(targets):
        raise InputError("--target names one column twice. Name each once.")
    if len(targets) > 1:
        if family not in ("auto", "gaussian", "multigaussian"):
            remedy = (
                "Name the time alone, and the event with --event" if family == "cox" else "Fit each alone"
            )
            raise InputError(f"The {family} family takes one --target, not {len(targets)}. {remedy}.")
        return table.select(table[name] for name in targets), "multigaussian"
    if "event" in beside:
        value = outcomes.event_source(table.columns, given["event"])[1]
        events = outcomes.events_of(beside["event"], value, decimal, training=True)
        return pl.DataFrame(
            [*(beside[role] for role in ("start", "target") if role in beside), events]
        ), family
    if "trials" in beside:
        return outcomes.shares_of(beside["target"], beside["trials"], decimal), family
    return _target(beside["target"], given)


def _bounds(given: Mapping[str, Any], columns: list[str] | None) -> dict[str, Any]:
    """A number alone holds for every column that has no bound of its own."""
    bounds: dict[str, Any] = {}
    for option in ("lower", "upper"):
        own = named_numbers(option, given.get(option) or ())
        general = own.pop(None, None)
        if own and general is not None and columns is None:
            raise InputError(f"For an svmlight file, give --{option} one number or some features, not both.")
        everywhere = {} if general is None else dict.fromkeys(columns or (), general)
        bounds[option] = everywhere | own if own else general
    return bounds


def _feature_groups(columns: list[str], values: list[str] | None) -> str | dict[str, int] | None:
    if not values:
        return None
    if values == ["columns"]:
        return "columns"
    labels: dict[str, int] = {}
    for label, value in enumerate(value for value in values if value != "columns"):
        for name in _listed(columns, [value]):
            if labels.setdefault(name, label) != label:
                raise InputError(f"Column {name!r} is in two --feature-groups. Keep it in one.")
    alone = {name: at for at, name in enumerate(columns, len(values))} if "columns" in values else {}
    return alone | labels


def _class_weight(given: Mapping[str, Any], y: Any) -> str | dict[Any, float] | None:
    """The classes are typed as text, and the target may hold them as numbers."""
    if not (values := given.get("class_weight")) or values == ["balanced"]:
        return "balanced" if values else None
    target = read_target(y, "y", "labels")
    labels = {level_text(label): label for label in np.unique(target.values[~target.missing]).tolist()}
    loose = {loose_key(text): label for text, label in labels.items()}
    weights = {}
    for name, weight in named_numbers("class-weight", values).items():
        if name is None or loose_key(name) not in loose:
            raise InputError(
                f"--class-weight takes balanced, or CLASS=WEIGHT for any of {list_names(list(labels))}."
            )
        weights[labels.get(name, loose[loose_key(name)])] = weight
    return weights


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
        if option in (*roles, "drop"):
            taken[name] = option


def _target(series: pl.Series, given: Mapping[str, Any]) -> tuple[pl.Series, str]:
    """Text that means numbers becomes numbers first, so that '?' among prices makes no classes."""
    target = read_target(series, series.name, "auto", given["decimal"])
    known = target.values[~target.missing]
    family = _family(given, known)
    if (
        family in (LOGISTIC, "binomial", "multinomial")
        and known.dtype.kind == "f"
        and not series.dtype.is_temporal()
    ):
        series = pl.Series(series.name, target.values, nan_to_null=True)
        if (known % 1 == 0).all() and (np.abs(known) < 2**53).all():
            series = series.cast(pl.Int64)
    return series, family


def _family(given: Mapping[str, Any], known: Array) -> str:
    if given["family"] != "auto":
        return given["family"]
    return LOGISTIC if looks_like_classes(known) and not given["log_target"] else "gaussian"
