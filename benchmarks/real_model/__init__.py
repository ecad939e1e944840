"""Coverage and `--affected`, measured on a real model. docs/real-model.md has the method."""
