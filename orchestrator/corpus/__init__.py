"""Scenarios: their shape, their loading and their turn budget."""
