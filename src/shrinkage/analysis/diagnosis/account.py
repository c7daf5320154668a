"""A diagnosis in sentences, for its printed form and for the page. Every name in them is printable."""

from shrinkage.analysis.diagnosis.findings import Findings, Remedy
from shrinkage.text import NAME_LENGTH, number, percent, printable, with_se

_MEANINGS = {
    "underfit": "Underfit: the model is too simple, and misses a pattern in the data.",
    "good": "Good: the model neither overfits nor underfits. No change that was tried is clearly better.",
    "no signal": "No signal: nothing is predicted. On held-out rows the model is not clearly better than one "
    "with no features, and no change that was tried helps.",
    "overfit": "Overfit: the model follows the noise in its training rows, and a simpler one does better.",
}
# A smaller gain is not worth a line.
_WORTH_SAYING = 0.01


def meaning(found: Findings) -> str:
    """The verdict in one sentence."""
    return _MEANINGS[found.verdict]


def remedy(tried: Remedy, for_command: bool = False) -> str:
    """A change and its gain in one sentence, which may name the command's options in place of Python's."""
    gain = f"{percent(tried.gain)} (± {number(100 * tried.se, 2)})"
    if tried.action == "more rows":
        return f"More rows: the last doubling lowered the held-out error by {gain}."
    if tried.lam is not None:
        return f"{tried.action.capitalize()} to {number(tried.lam, 3)}: the held-out error falls by {gain}."
    if tried.action == "higher degree":
        option = "--splines" if tried.splines else f"--degree {tried.degree}"
        change = _more_terms(tried) + f" ({option}, or --model additive)" * for_command
    else:
        means = f"degree={tried.degree}" if tried.degree else "the lasso (l1_ratio=1)"
        if for_command:
            means = f"--degree {tried.degree}" if tried.degree else "--penalty lasso"
        change = f"Use fewer features, with {means}"
    return f"{change}: the least held-out error falls by {gain}."


def _more_terms(tried: Remedy) -> str:
    terms, curved = (
        ", ".join(printable(name, NAME_LENGTH) for name in names) for names in (tried.terms, tried.splines)
    )
    if not curved:
        return f"Raise the degree to {tried.degree}, for terms such as {terms}"
    products = f", and interactions such as {terms}" if terms else ""
    return f"Add splines for {curved}, whose values are too extreme for a higher degree{products}"


def other_remedies(found: Findings, for_command: bool = False) -> list[str]:
    """A sentence for each change that helped but did not decide the verdict."""
    return [
        remedy(tried, for_command)
        for tried in found.remedies
        if tried != found.remedy and tried.gain >= _WORTH_SAYING
    ]


def evidence(found: Findings) -> list[str]:
    """A sentence for each measurement."""
    curve, learning = found.validation_curve, found.learning_curve
    best = curve.held_out.argmin()
    steps = zip(learning.x.tolist(), learning.held_out.tolist(), strict=True)
    by_rows = ", ".join(f"{number(error, 3)} with {rows:,.0f}" for rows, error in steps)
    gains = (f"gain {percent(tried.gain)}" for tried in found.remedies if tried.action == "higher degree")
    curvature = next(gains, "were searched, and none was found to help")
    return [
        f"At lam = {number(found.lam)} the {found.error_name} is {number(found.training_error)} on the "
        f"training rows and {with_se(found.held_out_error, found.held_out_se)} on held-out rows.",
        f"With no features the held-out error is {number(found.null_error)}.",
        f"Over lam, its least is {number(curve.held_out[best])}, at {number(curve.x[best], 3)}.",
        f"Over the number of training rows, it is {by_rows}.",
        f"Variance across bootstrap refits is {number(found.variance, 2)}, in the units of the error.",
        f"Powers and products up to degree {found.probed_degree} {curvature}.",
    ]


def describe(found: Findings, for_command: bool = False) -> str:
    """The whole printed form."""
    paragraphs = [
        [meaning(found), *([f"Remedy: {remedy(found.remedy, for_command)}"] if found.remedy else [])]
    ]
    for heading, lines in {
        "Evidence:": evidence(found),
        "Also measured:": other_remedies(found, for_command),
    }.items():
        if lines:
            paragraphs.append([heading, *(f"  {line}" for line in lines)])
    return "\n\n".join("\n".join(lines) for lines in paragraphs)
