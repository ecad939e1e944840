"""A rule-based stand-in for the model. It sees the request and nothing else."""
