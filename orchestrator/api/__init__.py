"""The only wiring, so that no front end can skip the budget."""
