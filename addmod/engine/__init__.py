"""Numerical solvers: arrays in, frozen dataclasses out."""
