"""Whether a model underfits or overfits. The front door is `diagnose.diagnose`."""
