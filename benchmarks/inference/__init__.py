"""Simulations of intervals and false discoveries: `python -m benchmarks.inference --help`."""
