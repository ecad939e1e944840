"""Coverage and `--affected`, measured on a real model. benchmarks/real-model.md has the method."""
