"""Sparse additive CCA."""
