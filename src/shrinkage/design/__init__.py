"""The matrix, dense or sparse, centred and scaled lazily. It knows nothing of y or penalties."""
