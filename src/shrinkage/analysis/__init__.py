"""Questions about a fit: diagnosis, subsets, posteriors and robustness."""
