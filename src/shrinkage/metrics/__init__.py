"""Every measure of predictions against what happened, written once."""
