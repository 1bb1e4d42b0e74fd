"""Choosing a graph's lambda and edges."""
