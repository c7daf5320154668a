"""From the `scoring` option to the engine's measure of held-out predictions."""

from shrinkage.api.inputs import Prepared
from shrinkage.errors import InputError
from shrinkage.selection.scoring import SCORINGS, Scoring
from shrinkage.spec.model_spec import ModelSpec


def read_scoring(prepared: Prepared, options: ModelSpec) -> Scoring | None:
    """None for the family's own loss."""
    given, family = options.scoring, prepared.data.family
    name = given if isinstance(given, str) else None
    if given is None or name == "deviance" or (name == "mse" and family.quadratic):
        return None
    suited = ["deviance", "mse", "mae", *(["auc", "accuracy"] if family.has_classes else [])]
    suited = suited if family.rowwise else ["deviance", "concordance"]
    if name in suited:
        return SCORINGS[name]
    if name in SCORINGS or not family.rowwise or prepared.given.trials is not None:
        target = "proportions" if prepared.given.trials is not None else f"the {family.name} family"
        raise InputError(f"scoring={given!r} does not suit {target}. Give one of {suited}.")
    from shrinkage.api.foreign_scorers import adapted

    return adapted(given, prepared, suited)
