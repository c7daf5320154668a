"""Every cost model that chooses a solver, the override of them, and the record of what ran.

Times are in nanoseconds on one core, fitted to the shapes in `benchmarks/`. A wrong estimate costs
time, never accuracy. A matrix states the cost of its own Gram product, in `design`.
"""

from collections.abc import Iterable
from enum import Enum, StrEnum, auto
from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.coded import CodedBlock, CodedMatrix
from shrinkage.design.interfaces import ColumnBlock, Design, Matrix
from shrinkage.design.level_hessian import most_entries
from shrinkage.design.sparse import SparseDesign, SparseMatrix
from shrinkage.errors import InputError
from shrinkage.kernels.lanes import WIDTH
from shrinkage.penalties import Structure
from shrinkage.problem.data import Data
from shrinkage.problem.formulation import Formulation
from shrinkage.problem.objective import Problem
from shrinkage.solvers.steps import HESSIAN_ROWS_PER_COLUMN, Subproblem


class Method(StrEnum):
    """The names that `force=` takes and `Path.solvers` gives."""

    MOMENTS = "moments"
    ROW_SPACE = "row_space"
    WORKING_SET = "working_set"

    PREDICTOR_CORRECTOR = "predictor_corrector"
    INTERPOLANT = "interpolant"
    KEPT_GRAM = "kept_gram"
    SPARSE_NEWTON = "sparse_newton"
    DUAL_ASCENT = "dual_ascent"
    NEWTON = "newton"

    GRAM = "gram"
    COORDINATE = "coordinate"
    LEVELS = "levels"
    CONJUGATE = "conjugate"
    ADMM = "admm"
    FISTA = "fista"


# A fit makes one choice from each: its route, the solver of a window of values, and the Newton step.
ROUTES = Method.MOMENTS, Method.ROW_SPACE, Method.WORKING_SET
WINDOW_SOLVERS = (
    Method.PREDICTOR_CORRECTOR,
    Method.INTERPOLANT,
    Method.KEPT_GRAM,
    Method.SPARSE_NEWTON,
    Method.DUAL_ASCENT,
    Method.NEWTON,
)
STEPS = Method.GRAM, Method.COORDINATE, Method.LEVELS, Method.CONJUGATE, Method.ADMM, Method.FISTA

# Limits on size.
# The Gram matrix and its factor take 16·m² bytes: 144 MB here.
MOST_GRAM = 3000
_MOST_ADMM_ROWS = 1500
_MOST_CORRECTOR_COLUMNS = 1500
# A call of the predictor-corrector takes no notice of Ctrl-C, and on this much lasts about a second.
_MOST_CORRECTOR_BYTES = 5e8
_MOST_PRECONDITIONER = 2000
# Bytes for each entry of the square matrix that a route decomposes.
_ROW_SPACE_BYTES, _MOMENTS_BYTES = 40, 24
# Newton rounds before the caller tries harder. A lower `max_iter` rules out every shortcut.
QUICK_ROUNDS = 30

# Linear algebra: for each unit of side³, and for each multiply-add of a matrix product.
_CHOLESKY, _INVERSE, _EIGEN, _LINEAR_SOLVE = 1 / 100, 1 / 15, 0.15, 0.02
_MULTIPLY_ADD = 1 / 200
# An eigendecomposition costs about as much as this many linear solves.
SOLVES_PER_EIGEN = 6
# NumPy's overhead for one window of values.
_WINDOW_OVERHEAD = 1e6

# Routes.
_LAMS_PER_WINDOW, _LAMS_PER_INTERPOLANT = 12, 50
# A pass for a whole window: for each entry of X, and for each row or column of each value.
_DENSE_ENTRY, _SPARSE_ENTRY, _VECTOR_ENTRY = 0.5, 2.0, 3.0
# Passes for a window. Sparse sweeps slow down as the support nears the number of rows.
_DENSE_RIDGE_PASSES, _SPARSE_RIDGE_PASSES = 150.0, 18.0
_COLD_PASSES, _WARM_PASSES, _SPARSE_TALL_PASSES, _SPARSE_WIDE_PASSES = 4.0, 1.2, 4.0, 12.0
_RIDGE_PROOF_PASSES, _ROW_SPACE_PASSES = 2, 4
# One side counts as much longer than the other from this ratio on.
_LOPSIDED = 1.5
# The typical support, as a share of the columns of tall data or the rows of wide, and less for a lone value.
_TALL_SUPPORT, _WIDE_SUPPORT, _LONE_SUPPORT = 0.6, 0.4, 0.8
# The active-set method on a whole Gram matrix: for each entry, and for each entry and value.
_ACTIVE_SET_ENTRY, _ACTIVE_SET_VALUE = 6.0, 1 / 6

# The predictor-corrector: a float32 pass for one value, and one term of a sparse Hessian.
_ONE_DENSE_ENTRY, _ONE_SPARSE_ENTRY, _ONE_ROW, _ONE_COLUMN = 0.05, 1.0, 2, 10
_SPARSE_HESSIAN_TERM = 1 / 30
# Under ridge it refactors for each value, which may cost this many passes.
_DENSE_REFACTOR_PASSES, _SPARSE_REFACTOR_PASSES = 40, 3
# What the Newton loop would spend on the same sparse window: in such passes, for each row, and overhead.
_NEWTON_PASSES, _NEWTON_ROW, _NEWTON_OVERHEAD = 150, 750, 7e6
# It takes all the columns for more values than this, or if this share of them look like entering.
_FEW_LAMS, _MANY_ENTERING = 4, 0.25
# Entries of η and of the gradient that one certificate can keep in the cache.
_CACHED_ENTRIES = 150_000

# A certificate of sixteen values, for each entry of a dense X.
_CERTIFIED_ENTRY = 1.0

# The sparse solvers. With no more columns than this, exact steps cost little and take any conditioning.
_FEW_SPARSE_COLUMNS = 200
# From this many on, sweeps also beat the predictor-corrector's Hessian over a whole path.
_SPARSE_PATH_COLUMNS = 600
# Reviews that may find it stalled before Newton's loop takes over: with a Gram matrix, and without.
_STALLS_BEFORE_GRAM, _STALLS = 6, 40
# Dual ascent slows as rows outnumber columns, and conjugate gradients speed up. So it has a limit on
# their ratio, and more epochs for wide data than for tall.
_DUAL_ROWS_PER_COLUMN, _WIDE_EPOCHS, _TALL_EPOCHS = 3, 1000, 120
# A long path is cut in two where its parts take about as long, if X has this many entries.
_FIRST_PART, _THREADED_ENTRIES = 0.7, 20_000

# Newton steps.
_GLM_ROUNDS = 5
_GRAM_SOLVE_ENTRY = 0.3
_FIRST_SWEEPS, _SWEEPS_PER_ROUND, _CROWDED_SLOWDOWN = 25, 8, 10
_SWEEP_ENTRY, _SWEEP_COEFFICIENT, _SWEEP_CALL = 1.5, 10, 5000
# An exact step is always worth this time, and for groups a Gram matrix of this many entries.
_CHEAP_STEP, _SMALL_GRAM = 2e6, 1e4
# A ridge step may spend this many passes on a decomposition, or iterations on a preconditioner.
_DECOMPOSITION_PASSES, _PRECONDITIONER_ITERATIONS = 3, 40
_CONJUGATE_ENTRY = 0.3
# A lone value's Hessian is worth this many passes, whenever it has gone out of date.
_HESSIAN_PASSES = 8
# ADMM makes the rows dense, which pays from this share of entries on.
_ADMM_DENSITY = 0.1
# Block sweeps between Newton steps: the fewest, and a limit on their multiply-adds.
_FEWEST_GROUP_SWEEPS, _MOST_GROUP_WORK = 200, 5e8

# From this many columns on, a Hessian of categories is kept sparse, if it has at most this many entries for
# each of the matrix's. It then takes less memory than the compressed columns that sweeps over rows need.
_MANY_LEVELS, _HESSIAN_ENTRIES = 1500, 2.5

# Folds solved together. Past this many, their arrays no longer fit the cache.
_MOST_SHARED_FOLDS = 32
# Folds from anchors need rows: in all, and for each column under a gap of `tol`, and of `tol`/100.
_ANCHOR_ROWS, _ANCHOR_ROWS_PER_COLUMN, _L2_ROWS_PER_COLUMN = 10_000, 50, 200
# Bytes for each entry of each fold's Hessian, and for each coefficient of each problem in L-BFGS.
_ANCHOR_BYTES, _JOINT_BYTES = 48, 600
# An anchor's Hessian may cost this many certificates of one value for each fold.
_ANCHOR_CERTIFICATES, _CERTIFICATE_ROW = 2, 25
# Joint L-BFGS inverts the whole Hessian up to this side, and each class's up to this one.
_MOST_WHOLE_HESSIAN, _MOST_CLASS_HESSIAN = 200, 800
# Its float32 pass, for each problem and class: an entry of X, and a row. A renewal may cost this many passes.
_JOINT_ENTRY, _JOINT_ROW, _MOST_RENEWAL_PASSES = 0.05, 1.0, 20
# A narrow Gram product takes this much more for each entry that it weights and copies.
_GRAM_COPY_ENTRY = 2.0

# Screening. With no more columns than this it costs more than it saves.
_FEW_COLUMNS = 40
_LEAST_CANDIDATES = 300
# Past this share of the columns, the rest cost less than copying again for the next window.
NEARLY_ALL = 0.7


class Policy:
    """The methods that `force` names, or None where the cost models decide; and those that have run."""

    def __init__(self, force: Iterable[str] = ()) -> None:
        names = [force] if isinstance(force, str) else list(force)
        if unknown := [name for name in names if name not in list(Method)]:
            raise InputError(f"force names {unknown[0]!r}, which is no method. Use {', '.join(Method)}.")
        self.forced = [Method(name) for name in dict.fromkeys(names)]
        self.step, self.window, self.route = map(self._one_of, (STEPS, WINDOW_SOLVERS, ROUTES))
        if self.route is Method.MOMENTS and len(self.forced) > 1:
            raise InputError("force names 'moments', which uses no other method. Name it alone.")
        self.window = self.window or (Method.NEWTON if self.step else None)
        self.route = self.route or (Method.WORKING_SET if self.window else None)
        self.ran: tuple[str, ...] = ()

    def _one_of(self, rivals: tuple[Method, ...]) -> Method | None:
        named = [method for method in self.forced if method in rivals]
        if len(named) > 1:
            raise InputError(f"force names {' and '.join(named)}, which do the same job. Keep one of them.")
        return named[0] if named else None

    def record(self, method: str) -> None:
        if method not in self.ran:
            self.ran += (str(method),)

    def check(self, data: Formulation) -> None:
        """Refuses a forced method that cannot solve this problem."""
        separable = data.groups is None or data.l1_ratio == 0
        plain = separable and data.bounds is None and data.outputs == 1 and data.family.rowwise
        ridge = data.smooth, "a pure L2 penalty with no bounds"
        sparse = plain and isinstance(data, Data) and isinstance(data.matrix, SparseMatrix)
        sparse_need = "a sparse X, one output, a sum over rows, no bounds or groups, and "
        one_target = data.family.quadratic and data.outputs == 1 and separable and data.l1_ratio > 0
        needs = {
            Method.KEPT_GRAM: (one_target, "least squares with one target, an L1 term and no groups"),
            Method.SPARSE_NEWTON: (sparse and data.l1_ratio > 0, sparse_need + "an L1 term"),
            Method.DUAL_ASCENT: (
                sparse and data.smooth and data.factors.all(),
                sparse_need + "only L2 terms",
            ),
            Method.MOMENTS: (data.family.quadratic, "least squares"),
            Method.ROW_SPACE: ridge,
            Method.INTERPOLANT: ridge,
            Method.CONJUGATE: ridge,
            Method.COORDINATE: (separable, "a penalty with no groups"),
            Method.LEVELS: (
                separable
                and data.outputs == 1
                and data.family.rowwise
                and isinstance(data, Data)
                and data.matrix.coded,
                "a large table of categories, one output, a sum over rows, and no groups",
            ),
            Method.PREDICTOR_CORRECTOR: (plain, "one output, a sum over rows, and no bounds or groups"),
        }
        for method in self.forced:
            met, need = needs.get(method, (True, ""))
            if not met:
                raise InputError(f"force names '{method}', which needs {need}. Name another method, or none.")


def has_many_levels(matrix: Matrix) -> bool:
    """Whether sweeps on a sparse Hessian are quicker than a dense one's factor, and than sweeps over rows."""
    if not isinstance(matrix, CodedMatrix) or matrix.shape[1] <= _MANY_LEVELS:
        return False
    entries = most_entries(matrix.codes.starts, matrix.shape[0], len(matrix.number_features))
    return entries <= _HESSIAN_ENTRIES * matrix.entries


def best_stored(matrix: Matrix) -> Matrix:
    """The matrix as compressed columns, if it has codes whose Hessian is too large both dense and sparse."""
    too_large = matrix.shape[1] > MOST_GRAM and not has_many_levels(matrix)
    return matrix.sparse if too_large and isinstance(matrix, CodedMatrix) else matrix


def level_path_pays(data: Data) -> bool:
    """Whether to solve least squares from a sparse Gram matrix."""
    plain = data.family.quadratic and data.outputs == 1 and (data.groups is None or data.l1_ratio == 0)
    return plain and not data.max_rounds and has_many_levels(data.matrix)


def _level_steps_pay(sub: Subproblem, block: CodedBlock) -> bool:
    plain = sub.penalised and sub.penalty.separable and len(sub.working_set) == 1 and sub.loss.family.rowwise
    return plain and block.shape[1] > _MANY_LEVELS and has_many_levels(block.design.matrix)


def choose_route(data: Data, lams: int, samples: int = 1) -> Method:
    """The route that `data.force` names, or the quickest for this many values on this many samples."""
    policy = Policy(data.force)
    policy.check(data)
    return policy.route or _cheapest_route(data, lams, samples)


def _cheapest_route(data: Data, lams: int, samples: int) -> Method:
    matrix, n, p = data.matrix, len(data.everything.rows), data.matrix.shape[1]
    if level_path_pays(data) or (data.max_rounds and data.max_rounds < QUICK_ROUNDS):
        return Method.WORKING_SET
    windows, lone = 2 + lams / _LAMS_PER_WINDOW, lams <= 2
    one_pass = matrix.entries * (_DENSE_ENTRY if matrix.dense else _SPARSE_ENTRY)
    one_pass += _VECTOR_ENTRY * min(lams, WIDTH) * (n + p)
    decomposing = min(n, p) ** 3 * _LINEAR_SOLVE * (1 + SOLVES_PER_EIGEN * min(lams / 10, 1))
    if data.smooth:
        passes = _DENSE_RIDGE_PASSES if matrix.dense else _SPARSE_RIDGE_PASSES
        by_windows = (1 + lams / _LAMS_PER_INTERPOLANT) * (passes * one_pass + _WINDOW_OVERHEAD)
        by_windows += _RIDGE_PROOF_PASSES * windows * one_pass
    elif matrix.dense:  # Each window also forms and factors the Gram matrix of its own columns.
        used = (_TALL_SUPPORT * p if n > p else _WIDE_SUPPORT * n) * (_LONE_SUPPORT if lone else 1)
        gram = used**2 * (n + used) * _MULTIPLY_ADD
        by_windows = windows * ((_COLD_PASSES if lone else _WARM_PASSES) * one_pass + _WINDOW_OVERHEAD + gram)
    else:
        passes = _SPARSE_TALL_PASSES if n > _LOPSIDED * p else _SPARSE_WIDE_PASSES
        by_windows = windows * (passes * one_pass + _WINDOW_OVERHEAD)

    if data.smooth and p > _LOPSIDED * n:
        by_rows = matrix.cross_products_cost() * n / p + decomposing + windows * _ROW_SPACE_PASSES * one_pass
        fits = _ROW_SPACE_BYTES * n * n <= data.memory_budget
        return Method.ROW_SPACE if fits and by_rows < by_windows else Method.WORKING_SET
    wide_groups = data.groups is not None and not data.smooth and p > n
    if not data.family.quadratic or _MOMENTS_BYTES * p * p > data.memory_budget or wide_groups:
        return Method.WORKING_SET
    solving = decomposing if data.smooth else p * p * (_ACTIVE_SET_ENTRY + _ACTIVE_SET_VALUE * min(lams, 100))
    by_moments = matrix.cross_products_cost() / samples + solving
    return Method.MOMENTS if by_moments < by_windows else Method.WORKING_SET


class CorrectorTimes(NamedTuple):
    one_pass: float
    hessian_entry: float


def corrector_times(design: Design, columns: Array) -> CorrectorTimes:
    """What the predictor-corrector's work costs on these columns. Its loop renews the Hessian by these."""
    n, m, entries = design.shape[0], len(columns), design.entries(columns)
    vectors = _ONE_ROW * n + _ONE_COLUMN * m
    if design.dense:
        return CorrectorTimes(entries * _ONE_DENSE_ENTRY + vectors, n * _MULTIPLY_ADD)
    return CorrectorTimes(entries * _ONE_SPARSE_ENTRY + vectors, entries / m * _SPARSE_HESSIAN_TERM)


def corrector_is_cheaper(problem: Problem, columns: Array, lams: int) -> bool:
    """Whether the predictor-corrector is cheaper than the Newton loop for a window of this many values."""
    design, n, m = problem.design, problem.design.shape[0], len(columns)
    most_bytes = min(1.1 * design.matrix.memory_budget, _MOST_CORRECTOR_BYTES)
    if design.matrix.coded or m > _MOST_CORRECTOR_COLUMNS or 4 * design.entries(columns) > most_bytes:
        return False
    one_pass, hessian_entry = corrector_times(design, columns)
    factoring = m**3 * _CHOLESKY
    if problem.penalty.smooth:
        return factoring < (_DENSE_REFACTOR_PASSES if design.dense else _SPARSE_REFACTOR_PASSES) * one_pass
    if design.dense:
        return True
    passes, hessians = 4 + 2 * lams, 1 + lams / 2
    by_corrector = passes * (one_pass + m * m) + hessians * (m * m * hessian_entry + factoring)
    return by_corrector < _NEWTON_PASSES * one_pass + _NEWTON_ROW * n * (lams > 1) + _NEWTON_OVERHEAD


def corrector_takes_all(problem: Problem, lams: Array, gradient: Array) -> bool:
    """Whether one copy of all the columns costs less than a copy of the screened ones for each window."""
    if len(lams) > _FEW_LAMS or not screening_pays(problem):
        return True
    return bool((problem.penalty.entry_lam(gradient) > lams[-1]).mean() > _MANY_ENTERING)


def keeps_gram(problem: Problem, columns: Array) -> bool:
    """Whether least squares on these columns should keep its Gram matrix and factor for the next window."""
    return len(problem.loss.y) == 1 and len(columns) <= MOST_GRAM


def kept_gram_width(problem: Problem, in_use: int) -> int:
    """How many values to solve between certificates. Those after a missed column must be solved twice."""
    one_pass, one_value = problem.design.matrix.entries * _CERTIFIED_ENTRY, in_use**3 * _CHOLESKY + 1
    return max(int(_FEW_LAMS * np.sqrt(one_pass / one_value)), _FEW_LAMS)


def sparse_solver(problem: Problem, lams: Array, policy: Policy) -> Method | None:
    """The solver for sparse matrices that should take these values, if any."""
    design, penalty, m = problem.design, problem.penalty, problem.design.shape[1]
    plain = penalty.structure is Structure.ELASTIC_NET and problem.loss.family.rowwise
    if not (plain and len(problem.loss.y) == 1 and isinstance(design, SparseDesign)):
        return None
    method = Method.DUAL_ASCENT if penalty.smooth else Method.SPARSE_NEWTON
    free = penalty.free[:-1] & (design.scale[:-1] > 0)
    if penalty.negligible(lams[-1]).sum() > penalty.free.sum() or (penalty.smooth and free.any()):
        return None
    if policy.window:
        return method if policy.window is method else None
    if penalty.smooth:
        pays = len(lams) == 1 and design.shape[0] <= _DUAL_ROWS_PER_COLUMN * m
    else:
        pays = len(lams) <= _FEW_LAMS or m > _SPARSE_PATH_COLUMNS
    return method if pays and m > _FEW_SPARSE_COLUMNS and lams[-1] >= penalty.float32_limit else None


def sparse_path_split(problem: Problem, lams: int) -> int:
    """Where a second thread should join the path, or `lams` for nowhere. Folds have threads of their own."""
    design = problem.design
    lone = design.shape[0] == design.matrix.shape[0]
    worth_it = lone and lams > _LOPSIDED * WIDTH and design.matrix.entries > _THREADED_ENTRIES
    return round(_FIRST_PART * lams) if worth_it else lams


def dual_ascent_epochs(problem: Problem) -> int:
    """How many epochs cost about as much as conjugate gradients would."""
    n, m = problem.design.shape
    return _WIDE_EPOCHS if n <= m else _TALL_EPOCHS


def sparse_newton_patience(columns: int) -> int:
    """How many of its reviews may find it stalled before it gives up."""
    return _STALLS_BEFORE_GRAM if columns <= MOST_GRAM else _STALLS


def values_per_certificate(problem: Problem) -> int:
    """How many values to certify at once, where the solver sets no limit."""
    return _CACHED_ENTRIES // sum(problem.design.shape) // WIDTH * WIDTH


def interpolant_pays(problem: Problem, values: int, window: int) -> bool:
    """Whether solving one window of nodes beats solving these values in windows of this width."""
    # Only a sum over rows with one output is evaluated for sixteen values as quickly as for one.
    in_lanes = problem.loss.family.rowwise and len(problem.loss.y) == 1
    return values > (_LOPSIDED * window if in_lanes else WIDTH)


def cheapest_step(sub: Subproblem, careful: bool) -> Method:
    """The quickest way to minimise Newton's quadratic model. `careful` prefers an exact one."""
    (n, m), size, outputs = sub.block.shape, sub.gram_size, len(sub.working_set)
    block, family = sub.block, sub.loss.family
    if isinstance(block, CodedBlock) and _level_steps_pay(sub, block):
        return Method.LEVELS
    if sub.penalty.smooth and sub.penalised:
        decomposing = m**3 * _EIGEN + block.gram_cost(min(n, HESSIAN_ROWS_PER_COLUMN * m))
        cheap = decomposing < _DECOMPOSITION_PASSES * block.entries + _WINDOW_OVERHEAD
        return Method.GRAM if cheap and not family.coupled else Method.CONJUGATE
    if not sub.penalty.separable:
        # A sweep on the Gram matrix costs size², and ends in fewer iterations than a pass over the block.
        if size <= MOST_GRAM and (careful or size**2 < max(block.entries / 2, _SMALL_GRAM)):
            return Method.GRAM
        by_rows = n <= _MOST_ADMM_ROWS and block.entries > _ADMM_DENSITY * n * m
        return Method.ADMM if by_rows and sub.penalty.structure is Structure.GROUPS else Method.FISTA

    rounds, hessians = (1, 1) if family.quadratic else (_GLM_ROUNDS, 2)
    hessian = 2 * n * size**2 * _MULTIPLY_ADD if family.coupled else block.gram_cost(n)
    by_gram = hessians * hessian + min(size, 2 * n) ** 3 * _CHOLESKY
    by_gram += rounds * len(sub.lams) * min(size, n) * size * _GRAM_SOLVE_ENTRY
    # Sweeps slow down sharply as the support nears the number of rows.
    slowdown = 1 + _CROWDED_SLOWDOWN * min(size / outputs / n, 1) ** 2
    one_sweep = _SWEEP_ENTRY * block.entries * size / m + _SWEEP_COEFFICIENT * size + _SWEEP_CALL * outputs
    by_sweeps = (_FIRST_SWEEPS + _SWEEPS_PER_ROUND * rounds) * slowdown * one_sweep
    exact = size <= MOST_GRAM and (careful or by_gram < max(by_sweeps, _CHEAP_STEP))
    return Method.GRAM if exact else Method.COORDINATE


def hessian_is_cheap(sub: Subproblem) -> bool:
    """Whether a lone value's Hessian costs less than the passes that an inexact one would add."""
    block, (n, m) = sub.block, sub.block.shape
    if len(sub.lams) > 1 or len(sub.working_set) > 1 or not sub.loss.family.rowwise:
        return False
    one_pass = block.entries * _ONE_SPARSE_ENTRY + _VECTOR_ENTRY * n
    return block.gram_cost(n) + m**3 * _CHOLESKY < _HESSIAN_PASSES * one_pass


def preconditioner_pays(sub: Subproblem, careful: bool) -> bool:
    """Whether conjugate gradients should invert a Hessian, and not only scale by its mean diagonal."""
    (n, m), count = sub.block.shape, len(sub.lams)
    if len(sub.working_set) * m * m > _MOST_PRECONDITIONER**2:
        return False
    iteration = sub.block.entries * (_CONJUGATE_ENTRY + count / WIDTH) + 2 * count * (n + m)
    inverting = sub.block.gram_cost(min(n, HESSIAN_ROWS_PER_COLUMN * m)) + m**3 * _INVERSE
    return careful or inverting < _PRECONDITIONER_ITERATIONS * iteration


def group_sweeps(problems: int, outputs: int, columns: int) -> tuple[int, bool]:
    """How many block sweeps to make between Newton steps, and whether such steps are affordable."""
    like_newton = problems * outputs**2 * columns / 10
    most = _MOST_GROUP_WORK / (outputs * columns**2) + 10
    sweeps = int(np.clip(np.ceil(like_newton), _FEWEST_GROUP_SWEEPS, most))
    return sweeps, sweeps >= like_newton


def screening_pays(problem: Problem) -> bool:
    design = problem.design
    # A pass over codes costs the same for any of their levels, so only a large Hessian is worth avoiding.
    few = np.sqrt(design.matrix.entries / len(problem.loss.y) ** 2) * design.matrix.coded
    if has_many_levels(design.matrix) and problem.penalty.separable and len(problem.loss.y) == 1:
        return False
    return problem.penalty.l1_ratio > 0 and design.shape[1] > max(_FEW_COLUMNS, min(few, _MANY_LEVELS))


def screening_room(problem: Problem, in_use: int) -> int:
    """How many candidate columns cost about as much as finding out that one was missed."""
    m = problem.design.shape[1]
    if problem.design.dense:
        return max(_LEAST_CANDIDATES, in_use * 3 // 4, int(np.sqrt(7 * m)) - in_use // 2)
    return max(_LEAST_CANDIDATES, in_use // 2, m // 4)


def anchors_pay(problem: Problem, folds: int) -> bool:
    """Whether folds are likely to be proved from a quadratic model at the whole fit, and at less cost."""
    design, (n, m) = problem.design, problem.design.shape
    per_column = _ANCHOR_ROWS_PER_COLUMN if problem.penalty.l1_ratio == 1 else _L2_ROWS_PER_COLUMN
    fits = folds <= _MOST_SHARED_FOLDS and _ANCHOR_BYTES * folds * m * m <= design.matrix.memory_budget
    if not fits or n < max(_ANCHOR_ROWS, per_column * m):
        return False
    certificate = design.entries(np.arange(m)) * _DENSE_ENTRY + _CERTIFICATE_ROW * n
    return design.matrix.cross_products_cost() < _ANCHOR_CERTIFICATES * folds * certificate


def joint_fits(data: Data, problems: int) -> bool:
    """Whether joint L-BFGS has the rows for its kernel, and room for this many problems."""
    n, p = len(data.everything.rows), data.matrix.shape[1]
    per_row = data.outputs * (1 if data.matrix.dense else problems)  # Only a dense block is read in tiles.
    needed = _JOINT_BYTES * problems * data.outputs * p + (4 if data.matrix.dense else 24) * n * per_row
    return n >= WIDTH and problems <= _MOST_SHARED_FOLDS and needed <= data.memory_budget


class Preconditioner(Enum):
    WHOLE = auto()
    BY_CLASS = auto()
    DIAGONAL = auto()


def joint_preconditioner(block: ColumnBlock, problems: int, classes: int) -> tuple[Preconditioner, float]:
    """The part of the Hessian that joint L-BFGS inverts, and how many passes it costs to make that afresh."""
    n, m = block.shape
    one_pass = problems * classes * (block.entries * _JOINT_ENTRY + n * _JOINT_ROW) + _WINDOW_OVERHEAD / 4
    if classes * m <= _MOST_WHOLE_HESSIAN:
        rows = min(n, HESSIAN_ROWS_PER_COLUMN * classes * m)
        return Preconditioner.WHOLE, 2 * rows * (classes * m) ** 2 * _MULTIPLY_ADD / one_pass
    rows = min(n, HESSIAN_ROWS_PER_COLUMN * m)
    one_class = block.gram_cost(rows) + _GRAM_COPY_ENTRY * block.entries * rows / n + m**3 * _INVERSE
    by_class = classes * one_class / one_pass
    fits = m <= _MOST_CLASS_HESSIAN and classes * m * m <= _MOST_PRECONDITIONER**2
    return (
        (Preconditioner.BY_CLASS, by_class)
        if fits and by_class < _MOST_RENEWAL_PASSES
        else (Preconditioner.DIAGONAL, 0.0)
    )
