"""Tools that study a model: diagnosis, subset selection, the posterior and robustness."""
