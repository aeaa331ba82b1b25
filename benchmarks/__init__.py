"""Holds the benchmarks of docs/benchmarks.md. `scripts/benchmark` runs them."""
