"""The target, and the weights, offset and exposure that go with it."""
