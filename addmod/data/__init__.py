"""Where the training rows are, and how they are cut into folds."""
