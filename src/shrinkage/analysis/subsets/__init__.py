"""Fewer features: searches over subsets of the columns, each refitted without a penalty."""
