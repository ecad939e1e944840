"""Turns a request into a finished plan. `plan.py` has the steps, in order."""
