"""Child processes that run users' code."""
