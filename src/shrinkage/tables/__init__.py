"""From files and dataframes to the matrix that a model is fitted on."""
