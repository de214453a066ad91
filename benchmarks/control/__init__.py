"""Benchmarks of explaining a model, planning with it and exporting it."""
