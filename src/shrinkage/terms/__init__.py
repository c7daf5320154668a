"""From columns to terms, and from terms to the matrix that a model is fitted on."""
