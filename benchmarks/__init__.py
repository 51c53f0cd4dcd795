"""Measurements of speed and search quality. docs/benchmarks.md has their figures."""
