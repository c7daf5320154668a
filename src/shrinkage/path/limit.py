"""Ending a path before it uses more than a given number of features."""

from collections.abc import Iterator

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.kernels.lanes import WIDTH
from shrinkage.path.canonical import canonical
from shrinkage.path.path_solver import PathSolver
from shrinkage.path.segment import Segment


def within_limit(solver: PathSolver, lams: Array, tol: float, most: int) -> Iterator[Segment]:
    """The solutions before the first one with more than `most` features. Later values are not solved."""
    for run in threads.slices(len(lams), WIDTH):
        for number, segment in enumerate(solver.solve(lams[run], tol)):
            reported = canonical(solver.data, solver.scaling, segment, relaxed=solver.blends != (1.0,))
            used = reported.theta[..., :-1].any(1).sum(1)
            count = len(used) if used.max() <= most else int(np.argmax(used > most))
            if count:
                yield segment[:count]
            elif run.start == number == 0:
                raise InputError(
                    f"max_features is {most}, but the model has {used[0]:,} features already at "
                    f"lam={lams[0]:.3g}. Raise max_features or lam; ridge and free features are always in."
                )
            if count < len(used):
                return
