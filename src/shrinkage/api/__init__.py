"""Validates once, then calls down. It knows nothing of scikit-learn or the command line."""
