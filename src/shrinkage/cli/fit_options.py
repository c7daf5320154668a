"""From the text of a command's options to the values that `ModelSpec` takes, where no file is needed."""

from collections.abc import Mapping, Sequence
from typing import Any

from shrinkage.checks import one_of
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES, Target
from shrinkage.spec.model_spec import LOGISTIC, USUAL_PENALTY, ModelSpec, family_options

AUTO = "auto"
PENALTIES = {"lasso": 1.0, "ridge": 0.0, "elastic-net": 0.5}
# The options that name columns or classes, and so must wait for the file.
_NEED_THE_FILE = (
    "lower",
    "upper",
    "feature_groups",
    "event",
    "missing",
    "interactions",
    "splines",
    "categorical",
)


def settings_of(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `ModelSpec`, checked before a large file is read. The family may still be AUTO."""
    folds, degree = arguments["folds"] or "10", arguments.get("degree", "1")
    settings = {
        **arguments,
        **dict.fromkeys(_NEED_THE_FILE),
        "family": _implied_family(arguments),
        "cv": int(folds) if folds.removeprefix("-").isdecimal() else folds,
        "l1_ratio": _l1_ratio(arguments.get("penalty"), arguments.get("l1_ratio")),
        "lam": _number_or_word(arguments.get("lam", "cv")),
        "degree": int(degree) if degree.isdecimal() else degree,
        "relax": arguments.get("relax") if arguments.get("blend") is None else arguments["blend"],
        "class_weight": _class_weight(arguments.get("class_weight")),
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    ModelSpec.pick(settings | {"family": _likely_family(settings)})
    return settings


def _implied_family(arguments: Mapping[str, Any]) -> str:
    """The family that is named, or that alone has one of the options given; else AUTO."""
    family = arguments["family"].lower().replace("-", "_")
    owners = {option: names[0] for option, names in family_options().items() if len(names) == 1}
    for option, owner in (owners | {"start": "cox", "strata": "cox", "trials": "binomial"}).items():
        if arguments.get(option) is not None:
            if family not in (AUTO, owner):
                raise InputError(
                    f"--{option} is for the {owner} family, not {family}. Leave out one of them."
                )
            family = owner
    known = FAMILIES.get(family)
    if known and known.target is Target.SURVIVAL and arguments["event"] is None:
        raise InputError(
            "A Cox model needs --target for the time, and --event for whether it ended in the event."
        )
    if arguments["exposure"] is None or arguments["log_target"]:
        return family
    if known and not known.non_negative:
        raise InputError(f"--exposure is for counts and amounts, not the {family} family. Use --offset.")
    return "poisson" if family == AUTO else family


def _likely_family(settings: Mapping[str, Any]) -> str:
    """A family that the options would suit, before the target is read."""
    if settings["family"] != AUTO:
        return settings["family"]
    for_classes = settings.get("class_weight") or settings.get("scoring") in ("auc", "accuracy")
    # These solvers cannot do the lasso, which numbers get by default.
    for_ridge = settings.get("solver") in ("lbfgs", "bfgs", "cg") and not settings["log_target"]
    return LOGISTIC if for_classes or for_ridge else "gaussian"


def _class_weight(values: Sequence[str] | None) -> str | dict[str | None, float] | None:
    if not values or list(values) == ["balanced"]:
        return "balanced" if values else None
    if None in (weights := named_numbers("class-weight", values)):
        raise InputError("--class-weight takes balanced, or CLASS=WEIGHT.")
    return weights


def number(option: str, text: str) -> float:
    if isinstance(value := _number_or_word(text), str):
        raise InputError(f"--{option} has {text!r} where a number belongs. See --help for its form.")
    return value


def named_numbers(option: str, values: Sequence[str]) -> dict[str | None, float]:
    """Reads NAME=NUMBER, or a number alone under None. A comma after a number starts another."""
    found: dict[str | None, float] = {}
    for value in values:
        parts = value.split(",")
        for part in parts if all("=" in part for part in parts) else [value]:
            name, equals, text = part.rpartition("=")
            found[name if equals else None] = number(option, text)
    return found


def _l1_ratio(penalty: str | None, text: str | None) -> float | list[float]:
    shares = [] if text is None else [number("l1-ratio", part) for part in text.split(",")]
    if penalty is not None:
        one_of("--penalty", penalty, list(PENALTIES))
        if penalty != "elastic-net" and shares not in ([], [PENALTIES[penalty]]):
            raise InputError(
                f"--penalty {penalty} means --l1-ratio {PENALTIES[penalty]:g}. Give only one of them."
            )
    if not shares:
        return PENALTIES[penalty] if penalty else USUAL_PENALTY
    return shares if len(shares) > 1 else shares[0]


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
