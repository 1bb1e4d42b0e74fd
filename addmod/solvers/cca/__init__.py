"""Canonical pairs."""
