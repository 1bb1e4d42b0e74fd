"""Tuning and testing a CCA's bounds."""
