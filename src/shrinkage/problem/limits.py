"""The fits that a classic solver or a budget cannot make, each refused with its reason."""

from shrinkage.errors import InputError
from shrinkage.problem.formulation import Formulation


def check_classic_solver(data: Formulation, solver: str) -> None:
    """Refuses a problem that the solver of this name, which is not "auto", cannot minimise."""
    if data.blends != (1.0,):
        reason = "relax, which blends two fits and so minimises no one cost"
    elif data.bounds is not None:
        reason = "lower or upper bounds, as its steps are unconstrained"
    elif data.groups is not None and data.l1_ratio > 0:
        reason = "a group penalty, as it shrinks each coefficient alone"
    else:
        return
    raise InputError(f"solver={solver!r} does not work with {reason}. Use solver='auto'.")


def check_budget(data: Formulation) -> None:
    """Refuses a problem that has no constrained form."""
    if data.blends != (1.0,):
        raise InputError("budget does not work with relax, whose refit would pass the budget. Use lam.")
