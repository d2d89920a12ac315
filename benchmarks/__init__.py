"""Benchmarks against peer implementations, and scripts that reproduce the manual's figures."""
