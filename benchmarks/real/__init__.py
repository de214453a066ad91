"""Benchmarks on real logs."""
