"""Prices, token counts and the guard that every model call passes."""
