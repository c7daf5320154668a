"""Held-out error and time on real tables, beside tuned LightGBM and EBM: `python -m benchmarks.accuracy`."""
