"""Solvers, one a file. They know nothing of paths or folds."""
