"""Constrained-rank additive models."""
