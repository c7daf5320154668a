"""Solvers, one a file. They know nothing of paths or folds.

`policy` has every cost model that chooses among them. The three Newton schedules (`newton`,
`predictor_corrector`, and the streamed one) build on these:

- `quadratic.minimise_quadratic` minimises a quadratic model plus any penalty, exactly.
- `gap_estimate.estimate_gaps` and `estimate_gaps_with_hessian` say when a certificate is worth making.
- `problem.separation.check_curvature` tells from two Hessians that the optimum is at infinity.
"""
