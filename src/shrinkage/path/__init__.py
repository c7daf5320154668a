"""The path over `lam` on one set of rows. It knows nothing of folds."""
