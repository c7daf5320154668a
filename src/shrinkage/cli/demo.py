"""`shrinkage demo`."""

from shrinkage.cli import arguments as shared
from shrinkage.cli import outputs, terminal

INTRODUCTION = """\
How far does diabetes progress in a year? Ten measurements of 442 patients (Efron, Hastie, Johnstone
and Tibshirani 2004). For your own table: shrinkage fit FILE --target COL --out DIR
"""
# The data set calls the blood serum measurements s1 to s6.
COLUMNS = [
    "age",
    "sex",
    "bmi",
    "blood pressure",
    "cholesterol",
    "ldl",
    "hdl",
    "cholesterol/hdl",
    "log triglycerides",
    "glucose",
]


def demo(out: shared.OutFolder = None, json: shared.Json = False) -> None:
    """Fit a real data set as fit does, to show what you get."""
    import polars as pl
    from sklearn.datasets import load_diabetes

    from shrinkage.api.fitting import fit_model
    from shrinkage.spec.model_spec import ModelSpec
    from shrinkage.targets.observations import Observations

    outputs.check_folder(out)
    if not json:
        terminal.show(INTRODUCTION)
    X, y = load_diabetes(return_X_y=True, scaled=False)
    table = pl.DataFrame(X, COLUMNS, orient="row").with_columns(progression=y)
    with terminal.progress() as progress:
        spec = ModelSpec(model="auto", may_multiply=True, progress=progress.fits if progress else None)
        model = fit_model(Observations(table, "progression"), spec)
    outputs.deliver(model, out, json)
