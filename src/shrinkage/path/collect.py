"""From the solvers' segments to a `Path` in the user's units."""

from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp

from shrinkage.families import Target
from shrinkage.path.canonical import canonical
from shrinkage.path.path_solver import PathSolver
from shrinkage.path.segment import Segment, merged
from shrinkage.results import Path

# Up to this many coefficients (64 MB) a path is dense, however few are in use.
_MOST_DENSE = 8_000_000


def collect(solver: PathSolver, segments: Iterable[Segment], length: int) -> Path:
    """Builds the path of `length` solutions a segment at a time, so that it is never in memory twice."""
    data, scaling = solver.data, solver.scaling
    outputs, p = data.outputs, data.n_features
    dense = length * outputs * p <= _MOST_DENSE or (data.l1_ratio == 0 and data.kept is None)
    coefs, blocks = np.zeros((length * dense, outputs, p)), []
    intercepts, (lams, gaps, losses), done = np.empty((length, outputs)), np.empty((3, length)), 0
    solvers: tuple[str, ...] = ()
    for found in segments:
        segment = canonical(data, scaling, found, relaxed=solver.blends != (1.0,))
        solvers = merged(solvers, segment.solvers)
        run = slice(done, done := done + len(segment.lams))
        values, intercepts[run] = scaling.to_user(segment.columns, segment.theta)
        if data.bounds is not None:  # A change of units can round a coefficient past its bound.
            values = np.clip(values, *data.bounds[:, segment.columns[:-1]])
        lams[run], gaps[run], losses[run] = segment.lams, segment.gaps, segment.losses
        columns = segment.columns[:-1] if data.kept is None else data.kept[segment.columns[:-1]]
        if dense:
            coefs[run, :, slice(None) if len(columns) == p else columns] = values
        else:
            lam, output, at = np.nonzero(values)
            entries = values[lam, output, at], (lam, output * p + columns[at])
            blocks.append(sp.csr_array(entries, shape=(len(values), outputs * p)))

    sds = scaling.sd if data.kept is None else np.bincount(data.kept, scaling.sd, p)
    if data.family.coupled:  # Only their differences mean anything.
        intercepts -= intercepts.mean(1, keepdims=True)
    if data.family.target is Target.SURVIVAL:
        intercepts[:] = 0
    null_error = data.family.error_scale * solver.null_loss * scaling.y_scale**2
    return Path(
        family=data.family.name,
        l1_ratio=data.l1_ratio,
        lams=lams,
        coefs=(coefs[:, 0] if outputs == 1 else coefs) if dense else sp.vstack(blocks, format="csr"),
        intercepts=intercepts[:, 0] if outputs == 1 else intercepts,
        gaps=gaps,
        training_error=losses * null_error,
        null_error=null_error,
        sds=sds,
        blend=solver.blends[0],
        solvers=solvers,
    )
