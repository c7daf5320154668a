"""Files that outlive a process: the model file, and writing that is all or nothing."""
