"""Ridge, lasso and elastic net: fast, and provably at the optimum."""
