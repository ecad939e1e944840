"""Turns a request into a finished plan. `make_plan.py` has the steps, in order."""
