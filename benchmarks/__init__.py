"""Race shrinkage against its peers. From the repository's root, on Linux:

    python -m benchmarks                              # the `path` suite
    python -m benchmarks cv --only 'lasso-*' --json cv.json
    python -m benchmarks path --contestants ours      # no peers
    python -m benchmarks show cv.json --markdown --chart cv.svg

The peers install themselves under benchmarks/.peers on first use. Everyone gets the same
standardised data, values of `lam` and folds, in the layout that they prefer, at their default
tolerance, with two cores. Contestants run one at a time, each in its own process, and a time is the
best of several calls. A gap is the worst relative duality gap on the path, found by `benchmarks.judge`.
Only ratios from one run mean anything.
"""
