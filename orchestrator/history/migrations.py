"""Brings what earlier releases stored into today's form. No other module knows an older one.

`tests/released/` has a sample of each form.
"""
