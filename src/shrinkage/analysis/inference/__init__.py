"""Effects of chosen columns, with intervals and p-values that allow for the choice of the other columns."""
