"""From the arguments of `fit` or `select` to the observations and the spec, whether or not they stream."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from shrinkage.cli.fit_options import AUTO, additive_settings, listed_products, named_numbers, settings_of
from shrinkage.cli.reading import event_column, listed_columns, open_input, refuse_names, spellings
from shrinkage.cli.terminal import ProgressBar
from shrinkage.columns.names import find_column, list_names
from shrinkage.errors import InputError
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import ColumnNames, Observations
from shrinkage.targets.sources import likely_family

# The options that name one column, which is then no feature, with the field of `Observations` for each.
ROLES = {
    "weight": "sample_weight",
    "offset": "offset",
    "exposure": "exposure",
    "trials": "trials",
    "group": "groups",
    "strata": "strata",
}
# The options that name several columns.
LISTS = ("drop", "categorical", "unpenalised", "splines", "keep")


def training_set(
    arguments: Mapping[str, Any], progress: ProgressBar | None
) -> tuple[Observations, ModelSpec]:
    settings = settings_of(arguments)
    fold_column = ModelSpec(cv=settings["cv"], lam=0).fold_column
    if fold_column and arguments["group"]:
        raise InputError("--folds with a column already says which rows stay together. Leave out --group.")
    expected = [*spellings(arguments["target"]), *map(arguments.get, ROLES), fold_column]
    as_text = [*spellings(arguments["categorical"]), arguments["group"], arguments["strata"], fold_column]
    given, columns = open_input(arguments, expected, as_text, progress)
    if columns is None:
        options = [*ROLES, *LISTS, "start", "event", "interactions", "feature_groups", "missing"]
        refuse_names({**arguments, "folds": fold_column}, [*options, "folds"])
        settings |= _bounds(arguments, None) | additive_settings(arguments, [])
    else:
        given, by_column = _with_columns(
            given, columns, {**arguments, "folds": fold_column}, settings["family"]
        )
        settings |= by_column
    if settings["family"] == AUTO:
        settings["family"] = (
            "gaussian"
            if settings["log_target"]
            else likely_family(given, arguments["decimal"], settings.get("missing"))
        )
    return given, ModelSpec.pick(settings | {"progress": progress.fits if progress else None})


def _with_columns(
    given: Observations, columns: list[str], arguments: Mapping[str, Any], family: str
) -> tuple[Observations, dict[str, Any]]:
    """The observations with their roles named, and the settings that name columns."""
    if arguments["target"] is None:
        raise InputError(f"Name the column to predict with --target: one of {list_names(columns)}.")
    targets = listed_columns(columns, arguments["target"])
    _check_targets(targets, family)
    options = [option for option in (*ROLES, "start", "folds") if arguments[option] is not None]
    named, event = {option: find_column(columns, arguments[option]) for option in options}, None
    if arguments["event"]:
        named["event"], event = event_column(columns, arguments["event"])
    lists = {option: listed_columns(columns, arguments.get(option)) for option in LISTS}
    for target in targets:
        _refuse_clashes({"target": target} | named, lists)
    y = [*filter(None, [named.get("start")]), *targets, *filter(None, [named.get("event")])]
    roles: dict[str, Any] = {role: named.get(option) for option, role in ROLES.items()}
    given = replace(given, y=y[0] if len(y) == 1 else ColumnNames(y), drop=lists["drop"], **roles)

    taken = {*y, *named.values(), *lists["drop"]}
    features = [name for name in columns if name not in taken]
    products = [
        one for value in arguments.get("interactions") or () for one in listed_products(features, value)
    ]
    settings = {
        "event": event,
        "categorical": lists["categorical"] or None,
        "penalty_factor": dict.fromkeys(lists["unpenalised"] + lists["keep"], 0.0) or None,
        "splines": lists["splines"] or None,
        "interactions": products or None,
        "feature_groups": _feature_groups(features, arguments.get("feature_groups")),
        "missing": _missing(columns, arguments["missing"]),
        **_bounds(arguments, features),
        **additive_settings(arguments, features),
    }
    if len(targets) > 1:
        settings["family"] = "multigaussian"
    return given, settings | ({"cv": named["folds"]} if "folds" in named else {})


def _check_targets(targets: list[str], family: str) -> None:
    if len(set(targets)) < len(targets):
        raise InputError("--target names one column twice. Name each once.")
    if len(targets) > 1 and family not in (AUTO, "gaussian", "multigaussian"):
        remedy = "Name the time alone, and the event with --event" if family == "cox" else "Fit each alone"
        raise InputError(f"The {family} family takes one --target, not {len(targets)}. {remedy}.")


def _missing(columns: list[str], values: list[str] | None) -> list[str] | dict[str, list[str]] | None:
    """Reads VALUE, for every column, or COL=VALUE. COL= alone says that the column has no code."""
    everywhere, own = list[str](), dict[str, list[str]]()
    for value in values or ():
        name, equals, code = value.rpartition("=")
        if equals and name:
            own.setdefault(find_column(columns, name), []).extend(filter(None, [code]))
        else:
            everywhere.append(value)
    if not own:
        return everywhere or None
    return {name: everywhere + own.get(name, []) for name in columns if everywhere or name in own}


def _bounds(arguments: Mapping[str, Any], columns: list[str] | None) -> dict[str, Any]:
    """Reads --lower and --upper. A number alone holds for every column that has no bound of its own."""
    bounds: dict[str, Any] = {}
    for option in ("lower", "upper"):
        own = named_numbers(option, arguments.get(option) or ())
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
        for name in listed_columns(columns, [value]):
            if labels.setdefault(name, label) != label:
                raise InputError(f"Column {name!r} is in two --feature-groups. Keep it in one.")
    alone = {name: at for at, name in enumerate(columns, len(values))} if "columns" in values else {}
    return alone | labels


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
