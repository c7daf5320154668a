"""The sentences that the summary and the page share. Every name in them is already printable."""

from collections.abc import Sequence

from shrinkage.arrays import Array
from shrinkage.families import FAMILIES
from shrinkage.model.model import HeldOutError, Model
from shrinkage.plot.evidence import compares_with_training, has_intercept
from shrinkage.plot.terms import output_labels
from shrinkage.text import NAME_LENGTH, counted, number, percent, printable, with_se

CLASSES_NAMED = 8
_TARGETS_NAMED = 4
# Errors that differ by under this share are about the same, as folds usually differ by more.
_SMALL_GAP = 0.1
# The best of a path's gains on pure noise is seldom this many of its own standard errors.
_CLEAR_ERRORS = 3.5
_RULES = {"cv": "for", "1se": "as the largest within one standard error of"}
_KINDS = {
    "gaussian": "",
    "multigaussian": "",
    "binomial": "logistic ",
    "multinomial": "multinomial logistic ",
    "poisson": "Poisson ",
    "negative_binomial": "negative binomial ",
    "tweedie": "Tweedie ",
    "cox": "Cox ",
    "huber": "Huber ",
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
    named = model.target is not None or model.log_target or model.targets
    target = f" of {target_name(model)}" if named else ""
    return f"{penalty} {_KINDS.get(model.family, f'{model.family} ')}regression{target}"


def has_several_targets(model: Model) -> bool:
    return model.classes is None and len(model.coef) > 1


def labels(model: Model) -> Array | Sequence[str]:
    return output_labels(model.classes, model.targets, len(model.coef))


def output_kind(model: Model) -> str:
    return "target" if model.classes is None else "class"


def _listed(names: Array | Sequence[str], limit: int) -> str:
    more = len(names) - limit
    return ", ".join(map(quoted, names[:limit])) + (f" and {more:,} more" if more > 0 else "")


def target_name(model: Model) -> str:
    name = "the target" if model.target is None else quoted(model.target)
    if has_several_targets(model):
        name = _listed(labels(model), _TARGETS_NAMED)
    elif len(model.targets) > 1:  # Cox's time comes just before its event.
        name = quoted(model.targets[-2])
    return f"the log of {name}" if model.log_target else name


def predicted(model: Model) -> str:
    """What a positive coefficient raises."""
    if model.family == "cox":
        return "the hazard"
    if model.classes is None:
        return "that target" if has_several_targets(model) else "the prediction"
    return f"the probability of {quoted(model.classes[1])}" if len(model.coef) == 1 else "its class's score"


def setting(model: Model) -> list[str]:
    """What was fitted, and to what."""
    mix = f", l1_ratio {model.l1_ratio:g}" if 0 < model.l1_ratio < 1 else ""
    if model.shape is not None:
        mix = f", {FAMILIES[model.family].shape_name} {model.shape:g}{mix}"
    size = f"{counted(model.rows, 'row')} and {counted(model.n_inputs, 'feature')}"
    sentences = [f"Fitted to {size} (family {model.family}{mix}).", *_expansion(model)]
    if model.solver in _SOLVERS:
        rounds = "" if model.solver == "normal" else f" in {counted(model.n_iter, 'iteration')}"
        sentences.append(f"Solved by {_SOLVERS[model.solver]}{rounds}.")
    if model.classes is not None and len(model.coef) == 1:
        sentences.append(f"It predicts {predicted(model)} rather than {quoted(model.classes[0])}.")
    elif model.classes is not None:
        sentences.append(f"The classes are {_listed(model.classes, CLASSES_NAMED)}.")
    elif has_several_targets(model):
        sentences.append("The error is the sum over the targets, each in its own units.")
    elif model.baseline:
        sentences.append(_survival(model))
    if model.log_target:
        sentences.append(
            "Coefficients and errors are for the natural logarithm of the target, "
            "on which 0.01 is a change of about 1%."
        )
    if model.has_offset:
        given = (
            f"The offset is {quoted(model.offset_column)}" if model.offset_column else "An offset was given"
        )
        sentences.append(f"{given}, and predictions need one too.")
    if model.has_exposure:
        name = f" {quoted(model.exposure_column)}" if model.exposure_column else ""
        errors = (
            " Errors are of that rate, weighted by the exposure." * model.fitted_family.exposure_is_weight
        )
        sentences.append(
            f"It models the rate for each unit of the exposure{name}, which predictions need too.{errors}"
        )
    return sentences


def _survival(model: Model) -> str:
    value = "" if model.coding.event == "1" else f"={model.coding.event}"
    event = f"The event is {quoted(model.targets[-1] + value)}, with" if model.targets else "With"
    strata = f" Each of {len(model.baseline):,} strata has its own baseline." * (len(model.baseline) > 1)
    ties = f"{printable(model.ties).capitalize()}'s rule for ties"
    return f"{event} {ties}.{strata} A hazard ratio above 1 brings the event sooner."


def _expansion(model: Model) -> list[str]:
    sentences = []
    if (terms := model.terms).is_expanded:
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
    best = (
        f"the greatest held-out {error_name(model)}" if error.higher_is_better else "the least held-out error"
    )
    return f"{lam}, chosen by {folds} cross-validation {_RULES[model.chosen_by]} {best}."


def refinements(model: Model) -> list[str]:
    """What was done beyond the plain penalty."""
    sentences = []
    if model.bounded:
        sentences.append("The coefficients are held within the given bounds.")
    if model.grouped:
        sentences.append("Coefficients are kept or dropped in groups.")
    if model.adaptive:
        sentences.append("Adaptive: a feature that a first fit found strong is penalised less.")
    if model.blend < 1:
        sentences.append(
            f"Relaxed with blend {model.blend:g}: that share of the penalised fit, and the rest from an "
            "unpenalised refit of its features."
        )
    elif model.cv and model.cv.by_blend:
        sentences.append(
            "Relaxing did not help on held-out rows, so the blend is 1: the penalised fit alone."
        )
    return sentences


def nested(model: Model) -> str:
    """Empty if there was no nested cross-validation."""
    if (error := model.nested_error) is None:
        return ""
    return (
        f"With every choice made again inside each of {counted(error.n_folds, 'outer fold')}, the "
        f"{printable(error.name)} is {with_se(error.mean, error.se)}: expect that on new rows."
    )


def measures(model: Model) -> str:
    """What the held-out and training figures are."""
    error, loss = model.held_out_error, FAMILIES[model.family].error_name
    if error is None or compares_with_training(model.family, error.name):
        return f"The error is the {loss}."
    if error.name == loss:
        return f"The error is the {loss}; held out it has larger risk sets, so the two do not compare."
    better = "higher" if error.higher_is_better else "lower"
    return (
        f"The training error is the {loss}. Held out it is the {error_name(model)}, where {better} is better."
    )


def intercept_label(model: Model) -> str:
    """Empty if the model has none."""
    if not has_intercept(model):
        return ""
    return "Intercept" if len(model.coef) == 1 else f"Intercepts, by {output_kind(model)}"


def error_name(model: Model) -> str:
    error = model.held_out_error
    return printable(error.name) if error else FAMILIES[model.family].error_name


def baseline(model: Model) -> str:
    return "intercept-only model" if has_intercept(model) else "model with no features"


def _gain(error: HeldOutError) -> float:
    """Positive where the model beats the one with no features."""
    return error.mean - error.null_mean if error.higher_is_better else error.null_mean - error.mean


def is_useless(model: Model) -> bool:
    error = model.nested_error or model.held_out_error
    return not model.coef.any() or (error is not None and not _gain(error) > 0)


def verdict(model: Model) -> str:
    """Whether the model is of any use on rows that it has not seen."""
    error = model.nested_error or model.held_out_error
    if error is None:
        return (
            "Nothing was cross-validated, and the training error flatters a model. Use lam='cv' to test it."
        )
    if is_useless(model):
        return f"On held-out rows it predicts no better than the {baseline(model)}."
    if error.higher_is_better or error.mean < 0:
        against = f"{number(error.mean, 3)}, against {number(error.null_mean, 3)} for"
    else:
        against = f"{percent(1 - error.mean / error.null_mean)} below that of"
    sentence = f"On held-out rows its {printable(error.name)} is {against} the {baseline(model)}"
    paired = error.gain_se is not None and _gain(error) > _CLEAR_ERRORS * error.gain_se
    if _gain(error) <= error.se and not paired:
        return f"{sentence}. That is within one standard error, so it may be chance."
    return f"{sentence}."


def training_against_held_out(model: Model) -> list[str]:
    """What a model's training and held-out errors show, if it has both on one scale."""
    error, cv = model.held_out_error, model.cv
    if error is None or not compares_with_training(model.family, error.name):
        return []
    close = model.training_error >= (1 - _SMALL_GAP) * error.mean
    sentences = [
        f"The {error_name(model)} is {number(model.training_error)} on the training rows and "
        f"{with_se(error.mean, error.se)} on held-out rows.",
        "They are close, so the model has learnt little of the noise, and more rows would change little."
        if close
        else f"The gap is {percent(1 - model.training_error / error.mean)} of the held-out error: the model "
        "has learnt some of the noise, and more rows would help.",
    ]
    if (
        cv is not None
        and len(cv.lams) > 1
        and cv.mean[-1] > (1 + _SMALL_GAP) * error.mean
        and cv.lams[-1] < model.lam
    ):
        sentences.append(
            f"With the weakest penalty tried it would overfit: {number(cv.path.training_error[-1])} on the "
            f"training rows, but {number(cv.mean[-1])} held out."
        )
    return sentences


def n_kept(coef: Array) -> int:
    return int(coef.any(0).sum())


def kept(model: Model) -> str:
    noun = "term" if model.terms.is_expanded else "feature"
    return f"{n_kept(model.coef):,} of {counted(len(model.sds), noun)}"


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
    coded = list(model.encoding.missing_codes.items()) if model.encoding else []
    sentences += [f"Read {codes} as missing in column {quoted(name)}." for name, codes in coded[:limit]]
    if len(coded) > limit:
        sentences.append(f"Read such codes as missing in {counted(len(coded) - limit, 'more column')}.")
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
