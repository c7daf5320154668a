"""Saving a `Model` to its file, and loading and checking one."""

from pathlib import Path
from typing import Any

import numpy as np

from shrinkage.families import FAMILIES
from shrinkage.io.atomic import FileName, write_text
from shrinkage.io.results_folder import model_path
from shrinkage.model import model_file
from shrinkage.model.model import Model
from shrinkage.spec.model_spec import SAVED


def save_model(model: Model, path: FileName) -> None:
    write_text(path, model_text(model))


def model_text(model: Model) -> str:
    return model_file.to_text(model.without_rows())


def load_model(path: FileName) -> Model:
    """From its file, or from the folder that `shrinkage fit --out` wrote."""
    return model_file.read(model_path(Path(path)), Model, _contradiction)


def settings_of(model: Model) -> dict[str, Any]:
    """The options that fit such a model again, among its other fields."""
    settings = vars(model) | {
        "lam": "cv" if model.budget is not None else model.chosen_by or model.lam,
        "degree": "cv" if model.degree_errors else model.degree,
        FAMILIES[model.family].shape_name or "shape": model.shape,
        "relax": model.blend if model.blend < 1 else False,
        "nested": model.nested_error is not None,
        "grouped": model.grouped and model.family == "multinomial",
        "ties": model.ties or "efron",
    }
    if (terms := model.terms).is_expanded:
        names = model.feature_names
        settings["interactions"] = [
            tuple(names[j] for j in product) for product in terms.interactions
        ] or None
        settings["splines"] = {names[spline.feature]: len(spline.knots) for spline in terms.splines} or None
    relax = model.settings.get("relax", settings["relax"])
    return settings | model.settings | {"relax": False if relax is None else relax}


def _contradiction(model: Model) -> str | None:
    if model.family not in FAMILIES:
        return f"it has the unknown family {model.family[:40]!r}"
    if model.coef.ndim != 2 or not model.coef.size:
        return "'coef' must have a row of numbers for each output"
    (outputs, p), labelled = model.coef.shape, FAMILIES[model.family].has_classes
    classes = None if model.classes is None else len(model.classes)
    rules = {
        "'intercept' must have a value for each row of 'coef'": model.intercept.shape == (outputs,),
        "'sds' must have a value for each column of 'coef'": model.sds.shape == (p,),
        "'terms' must give a feature for each column of 'coef'": model.terms.width == p,
        "'standard_errors' must suit 'intercept' and 'coef'": (
            model.standard_errors is None or model.standard_errors.shape == (outputs, 1 + p)
        ),
        "'classes' must suit 'family' and 'coef'": classes == (max(outputs, 2) if labelled else None),
        "the rows of 'coef' must suit 'family'": (outputs > 1)
        == (FAMILIES[model.family].coupled or model.family == "multigaussian"),
        "'targets' must name each row of 'coef'": model.family != "multigaussian"
        or len(model.targets) == outputs,
        "'shape' must be a power from 1 to 2, or else positive": model.shape is None
        or (1 <= model.shape <= 2 if model.family == "tweedie" else 0 < model.shape < np.inf),
        "'baseline' must suit 'family'": bool(model.baseline) == (model.family == "cox"),
        "'baseline' must have a hazard for each of its rising times": all(
            each.is_sound() for each in model.baseline
        ),
        "'ties' must be 'efron', 'breslow' or null": model.ties in (None, "efron", "breslow"),
        "'settings' must name only options that are saved": set(model.settings) <= set(SAVED),
        "a lookup's 'se' must have a row for each row of 'coef'": all(
            len(lookup.se) in (0, outputs) for lookup in model.terms.lookups
        ),
        "'means' must have a value for each input": model.means is None
        or model.means.shape == (model.n_inputs,),
        "a tally must have a row for each row of 'coef'": all(
            len(tally.actual) in (0, outputs) for tally in model.tallies
        ),
        "'intervals' must read only the model's features": not model.intervals
        or model.intervals.suits(model),
        "'blend' must be from 0 to 1": 0 <= model.blend <= 1,
        "'lam' must be finite and not negative": 0 <= model.lam < np.inf,
        "'l1_ratio' must be from 0 to 1": 0 <= model.l1_ratio <= 1,
        "'first_index' must be 0, 1 or null": model.first_index in (None, 0, 1),
    }
    return next((rule for rule, holds in rules.items() if not holds), None)
