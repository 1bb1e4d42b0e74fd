"""Risk estimates, folds and resampling."""
