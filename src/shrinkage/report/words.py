"""The sentences that the summary and the page share. Every name in them is already printable."""

import math

from shrinkage.api.model import Model
from shrinkage.arrays import Array
from shrinkage.families import FAMILIES
from shrinkage.plot.text import counted, number, percent, printable

NAME_LENGTH = 80
CLASSES_NAMED = 8
_RULES = {
    "cv": "for the least held-out error",
    "1se": "as the largest within one standard error of the least held-out error",
}
_CRITERIA = {"aic": "the least AIC", "bic": "the least BIC", "evidence": "the greatest marginal likelihood"}
_SOLVERS = {
    "normal": "the normal equation",
    "gd": "gradient descent",
    "lbfgs": "L-BFGS",
    "bfgs": "BFGS",
    "cg": "conjugate gradients",
}


def quoted(name: object) -> str:
    return f"'{printable(name, NAME_LENGTH)}'"


def title(model: Model) -> str:
    penalty = {0.0: "Ridge", 1.0: "Lasso"}.get(model.l1_ratio, "Elastic net")
    kind = {"gaussian": "", "binomial": "logistic ", "multinomial": "multinomial logistic "}
    target = f" of {target_name(model)}" if model.target is not None or model.log_target else ""
    return f"{penalty} {kind.get(model.family, f'{model.family} ')}regression{target}"


def target_name(model: Model) -> str:
    name = "the target" if model.target is None else quoted(model.target)
    return f"the log of {name}" if model.log_target else name


def predicted(model: Model) -> str:
    """What a positive coefficient raises."""
    if model.classes is None:
        return "the prediction"
    return f"the probability of {quoted(model.classes[1])}" if len(model.coef) == 1 else "its class's score"


def setting(model: Model) -> list[str]:
    """What was fitted, and to what."""
    mix = f", l1_ratio {model.l1_ratio:g}" if 0 < model.l1_ratio < 1 else ""
    size = f"{counted(model.rows, 'row')} and {counted(model.n_inputs, 'feature')}"
    sentences = [f"Fitted to {size} (family {model.family}{mix}).", *_expansion(model)]
    if model.solver in _SOLVERS:
        rounds = "" if model.solver == "normal" else f" in {counted(model.n_iter, 'iteration')}"
        sentences.append(f"Solved by {_SOLVERS[model.solver]}{rounds}.")
    if model.classes is not None and len(model.coef) == 1:
        sentences.append(f"It predicts {predicted(model)} rather than {quoted(model.classes[0])}.")
    elif model.classes is not None:
        named = ", ".join(map(quoted, model.classes[:CLASSES_NAMED]))
        more = len(model.classes) - CLASSES_NAMED
        sentences.append(f"The classes are {named}{f' and {more:,} more' if more > 0 else ''}.")
    if model.log_target:
        sentences.append(
            "Coefficients and errors are for the natural logarithm of the target, "
            "on which 0.01 is a change of about 1%."
        )
    if model.has_offset:
        sentences.append("An offset was given, and predictions need one too.")
    return sentences


def _expansion(model: Model) -> list[str]:
    sentences = []
    if terms := model.terms:
        kinds = {
            f"products up to degree {model.degree}": terms.polynomial,
            "chosen interactions": terms.interactions,
            "splines": terms.splines,
        }
        added = " and ".join(kind for kind, present in kinds.items() if present)
        sentences.append(f"With {added} there are {counted(len(model.sds), 'term')}.")
    if tried := len(model.degree_errors):
        sentences.append(f"Cross-validation chose degree {model.degree}, of those up to {tried}.")
    return sentences


def choice(model: Model) -> str:
    """Which `lam`, and how it was come by."""
    lam, error = f"lam = {number(model.lam)}", model.held_out_error
    if model.budget is not None:
        budget = f"the budget of {number(model.budget)}"
        return f"{lam}, the multiplier of {budget}." if model.lam else f"{lam}, as {budget} is not used up."
    if model.chosen_by in _CRITERIA:
        return f"{lam}, chosen for {_CRITERIA[model.chosen_by]}."
    if model.chosen_by is None:
        return f"{lam}, as given."
    if error is None or model.chosen_by not in _RULES:
        return f"{lam}, chosen by {printable(model.chosen_by)}."
    folds = "leave-one-out" if error.n_folds == model.rows else f"{error.n_folds:,}-fold"
    return f"{lam}, chosen by {folds} cross-validation {_RULES[model.chosen_by]}."


def error_name(model: Model) -> str:
    error = model.held_out_error
    return printable(error.name) if error else FAMILIES[model.family].error_name


def baseline(model: Model) -> str:
    return "intercept-only model" if model.fit_intercept else "model with no features"


def with_se(mean: float, se: float) -> str:
    """A single split has no standard error."""
    return f"{number(mean)} ± {number(se, 2)}" if math.isfinite(se) else number(mean)


def is_useless(model: Model) -> bool:
    error = model.held_out_error
    return not model.coef.any() or (error is not None and not error.mean < error.null_mean)


def verdict(model: Model) -> str:
    """Whether the model is of any use on rows that it has not seen."""
    error = model.held_out_error
    if error is None:
        return (
            "Nothing was cross-validated, and the training error flatters a model. Use lam='cv' to test it."
        )
    if is_useless(model):
        return f"On held-out rows it predicts no better than the {baseline(model)}."
    share = percent(1 - error.mean / error.null_mean)
    sentence = f"On held-out rows its {error_name(model)} is {share} below that of the {baseline(model)}"
    if error.null_mean - error.mean <= error.se:
        return f"{sentence}. That is within one standard error, so it may be chance."
    return f"{sentence}."


def n_kept(coef: Array) -> int:
    return int(coef.any(0).sum())


def kept(model: Model) -> str:
    return f"{n_kept(model.coef):,} of {counted(len(model.sds), 'term' if model.terms else 'feature')}"


def left_out(model: Model) -> dict[str, str]:
    """The reason for each input column that gave no feature."""
    columns = model.encoding.special.values() if model.encoding else ()
    return {column.name: reason for column in columns if (reason := getattr(column, "reason", None))}


def omissions(model: Model, limit: int) -> list[str]:
    """The columns, up to `limit` of them, and the rows that the fit did not use."""
    columns = list(left_out(model).items())
    sentences = [f"Left out column {quoted(name)}: {printable(why, 200)}." for name, why in columns[:limit]]
    if len(columns) > limit:
        sentences.append(f"Left out {counted(len(columns) - limit, 'more column')}.")
    if model.rows_without_target:
        sentences.append(f"Left out {counted(model.rows_without_target, 'row')} with no target.")
    return sentences


def giveaways(model: Model, limit: int) -> list[str]:
    sentences = [printable(sentence, 500) for sentence in model.giveaways[:limit]]
    if len(model.giveaways) > limit:
        sentences.append(f"The same holds for {counted(len(model.giveaways) - limit, 'more column')}.")
    return sentences


def is_certified(model: Model) -> bool:
    return bool(model.gap <= model.tol)


def certificate(model: Model) -> str:
    gap = f"the duality gap is {model.gap:.1e} of the null loss"
    if is_certified(model):
        return f"Certified optimal: {gap}, within tol = {model.tol:g}."
    return f"Not certified: {gap}, above tol = {model.tol:g}. Raise tol or lam."
