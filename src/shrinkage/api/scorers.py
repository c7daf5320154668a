"""From the `scoring` option to a measure of held-out predictions."""

from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.metrics.scoring import SCORINGS, Scoring
from shrinkage.spec.model_spec import ModelSpec


def is_built_in(scoring: object) -> bool:
    return scoring is None or (isinstance(scoring, str) and scoring in ("deviance", *SCORINGS))


def suited_scorings(family: Family) -> list[str]:
    if not family.rowwise:
        return ["deviance", "concordance"]
    return ["deviance", "mse", "mae", *(["auc", "accuracy"] if family.has_classes else [])]


def built_in_scoring(spec: ModelSpec, family: Family) -> Scoring | None:
    """The measure that the spec names; None for the family's own loss."""
    name = "deviance" if spec.scoring is None else spec.scoring
    if name == "deviance" or (name == "mse" and family.quadratic):
        return None
    if name not in suited_scorings(family):
        raise InputError(
            f"scoring={name!r} does not suit this target and the {family.name} family. "
            f"Give one of {suited_scorings(family)}."
        )
    return SCORINGS[name]
