"""Benchmarks, generated graphs, users' files, and splits."""
