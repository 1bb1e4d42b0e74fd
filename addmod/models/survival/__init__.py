"""Survival: Cox's model."""
