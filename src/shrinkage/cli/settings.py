"""From the text of `fit`'s options to the values that `ModelSpec` takes."""

from collections.abc import Mapping, Sequence
from typing import Any

from shrinkage.checks import one_of
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES
from shrinkage.spec.model_spec import USUAL_PENALTY

PENALTIES = {"lasso": 1.0, "ridge": 0.0, "elastic-net": 0.5}
# ModelSpec that only one family has.
_OWN_OPTIONS = {
    "event": "cox",
    "start": "cox",
    "strata": "cox",
    "ties": "cox",
    "trials": "binomial",
    "power": "tweedie",
    "dispersion": "negative_binomial",
}
_IN_MEMORY = ("event", "trials", "exposure", "feature_groups", "lower", "upper", "class_weight")


def implied_family(given: Mapping[str, Any]) -> str:
    """Still "auto" if only the target's values can tell."""
    family = given["family"].lower().replace("-", "_")
    for option, owner in _OWN_OPTIONS.items():
        if given[option] is not None:
            if family not in ("auto", owner):
                raise InputError(
                    f"--{option} is for the {owner} family, not {family}. Leave out one of them."
                )
            family = owner
    if family == "cox" and given["event"] is None:
        raise InputError(
            "A Cox model needs --target for the time, and --event for whether it ended in the event."
        )
    if given["exposure"] is None or given["log_target"]:
        return family
    if family in FAMILIES and not FAMILIES[family].non_negative:
        raise InputError(f"--exposure is for counts and amounts, not the {family} family. Use --offset.")
    return "poisson" if family == "auto" else family


def settings_of(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that need no file. One that is None takes its default."""
    degree = given["degree"]
    settings = {
        **given,
        "l1_ratio": _l1_ratio(given["penalty"], given["l1_ratio"]),
        "lam": _number_or_word(given["lam"]),
        "degree": int(degree) if degree.isdecimal() else degree,
        "relax": given["relax"] if given["blend"] is None else given["blend"],
        **dict.fromkeys(("lower", "upper", "feature_groups", "class_weight")),
    }
    return {name: value for name, value in settings.items() if value is not None}


def for_streaming(given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments with one target, if a streamed fit can honour them all."""
    targets = given["target"] or [None]
    options = [f"--{option.replace('_', '-')}" for option in _IN_MEMORY if given[option]]
    for option in options + ["A second --target"] * (len(targets) > 1):
        other = "give --offset a column of its logarithm" if option == "--exposure" else "leave it out"
        raise InputError(f"{option} needs the rows in memory. Read one file with --no-stream, or {other}.")
    return {**given, "target": targets[0]}


def number(option: str, text: str) -> float:
    if isinstance(value := _number_or_word(text), str):
        raise InputError(f"--{option} has {text!r} where a number belongs. See --help for its form.")
    return value


def named_numbers(option: str, values: Sequence[str]) -> dict[str | None, float]:
    """From NAME=NUMBER, or a number alone under None. A comma after a number starts another."""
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
