"""Nonparanormal graphs."""
