"""One model and its results for each method."""
