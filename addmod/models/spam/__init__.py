"""Sparse additive models, and all results with one response."""
