"""The two settings files: orchestrator.yaml and budget.yaml."""
