"""From the text of a command's options to the values that `ModelSpec` takes, where no file is needed."""

from collections.abc import Mapping, Sequence
from typing import Any

from shrinkage.checks import one_of
from shrinkage.columns.names import match_names
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES, Target
from shrinkage.spec.additive_options import MODELS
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
    "pairs",
    "monotone",
)
# The options that only one kind of model has, each with its value when it is not given.
_ONLY_FOR: dict[str, dict[str, Any]] = {
    "additive": dict.fromkeys(["pairs", "monotone", "shape"]),
    "linear": {
        **dict.fromkeys(["penalty", "l1_ratio", "unpenalised", "lower", "upper", "feature_groups", "blend"]),
        **dict.fromkeys(["lam", "budget", "max_features", "degree", "interactions", "splines"]),
        **dict.fromkeys(["learning_rate", "max_iter"]),
        **dict.fromkeys(["grouped", "relax", "adaptive", "nested", "diagnose"], False),
        **dict.fromkeys(["standardize", "fit_intercept"], True),
        "within_groups": 0.0,
        "solver": "auto",
        "device": "cpu",
    },
}


def settings_of(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `ModelSpec`, checked before a large file is read. The family may still be AUTO."""
    folds, degree = arguments["folds"] or "10", arguments.get("degree") or "1"
    settings = {
        **arguments,
        **dict.fromkeys(_NEED_THE_FILE),
        "model": _implied_model(arguments),
        "family": _implied_family(arguments),
        "may_multiply": arguments["family"].lower() == AUTO,
        "cv": int(folds) if folds.removeprefix("-").isdecimal() else folds,
        "l1_ratio": _l1_ratio(arguments.get("penalty"), arguments.get("l1_ratio")),
        "lam": _number_or_word(arguments.get("lam") or "cv"),
        "degree": int(degree) if degree.isdecimal() else degree,
        "relax": arguments.get("relax") if arguments.get("blend") is None else arguments["blend"],
        "class_weight": _class_weight(arguments.get("class_weight")),
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    ModelSpec.pick(settings | {"family": _likely_family(settings)})
    return settings


def _implied_model(arguments: Mapping[str, Any]) -> str:
    """The kind of model that is named, or that alone has one of the options given."""
    model = arguments.get("model", "linear").lower()
    one_of("--model", model, MODELS)
    cause = f"--model {model}"
    for kind, options in _ONLY_FOR.items():
        for name, unset in options.items():
            if arguments.get(name, unset) in (unset, []):
                continue
            option = f"--{'no-' * (unset is True)}{name.removeprefix('fit_').replace('_', '-')}"
            if model not in (AUTO, kind):
                raise InputError(
                    f"{option} is for {kind} models, so it cannot go with {cause}. Leave out one."
                )
            model, cause = kind, option
    return model


def additive_settings(arguments: Mapping[str, Any], columns: Sequence[str]) -> dict[str, Any]:
    """Reads --pairs, --monotone and --shape, given the names of the features."""
    monotone = named_numbers("monotone", arguments.get("monotone") or ())
    if None in monotone:
        raise InputError(
            "--monotone takes COL=1 for an effect that only rises, or COL=-1 for one that falls."
        )
    shapes: dict[str, str] = {}
    for value in arguments.get("shape") or ():
        for part in _parts(value):
            name, _, shape = part.rpartition("=")
            shapes[name] = shape
    general = shapes.pop("", "smooth")
    return {
        "pairs": _pairs(arguments.get("pairs") or [AUTO], columns),
        "monotone": monotone or None,
        "curve_shape": dict.fromkeys(columns if general != "smooth" else (), general) | shapes
        if shapes
        else general,
    }


def _pairs(values: Sequence[str], columns: Sequence[str]) -> Any:
    if len(values) == 1 and (values[0] == AUTO or values[0].isdecimal()):
        return AUTO if values[0] == AUTO else int(values[0])
    pairs = []
    for text in (one for value in values for one in listed_products(columns, value)):
        splits = [
            (text[:at].strip(), text[at + 1 :].strip()) for at, mark in enumerate(text) if mark in "*:×"
        ]
        if not splits:
            raise InputError(f"--pairs has {text!r}. Give auto, a count, or two columns as 'age*town'.")
        pairs.append(max(splits, key=lambda pair: sum(name in columns for name in pair)))
    return pairs


def split_names(columns: Sequence[str], values: Sequence[str]) -> list[str]:
    """The names in an option's values. A comma separates them, unless a column has it in its own."""
    names = []
    for value in values:
        names += value.split(",") if match_names([value], columns) == [None] else [value]
    return names


def listed_products(columns: Sequence[str], value: str) -> list[str]:
    """The products in one value. A comma separates them, unless it is in the name of a column there."""
    return [value] if any("," in name and name in value for name in columns) else value.split(",")


def _parts(value: str) -> list[str]:
    """The NAME=VALUE parts of an option's value. A comma separates them only if each has its own =."""
    parts = value.split(",")
    return parts if all("=" in part for part in parts) else [value]


def _implied_family(arguments: Mapping[str, Any]) -> str:
    """The family that is named, or that alone has one of the options given; else AUTO."""
    family = arguments["family"].lower().replace("-", "_")
    owners = {option: names[0] for option, names in family_options().items() if len(names) == 1}
    owners |= dict.fromkeys(["start", "strata"], owners["event"])
    owners["trials"] = next(name for name, each in FAMILIES.items() if each.takes_proportions)
    for option, owner in owners.items():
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
        for part in _parts(value):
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
    """A number may be a fraction, as a textbook's λ/m is."""
    above, is_fraction, below = text.partition("/")
    try:
        return float(above) / float(below) if is_fraction else float(text)
    except (ValueError, ZeroDivisionError):
        return text
