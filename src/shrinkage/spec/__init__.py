"""What a user asks of a fit, as one checked record."""
