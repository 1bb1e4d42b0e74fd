"""Models with random effects or large factors."""
