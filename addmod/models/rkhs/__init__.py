"""Doubly penalised kernel models."""
