"""Subset selection. The front door is `select_features.select_features`."""
