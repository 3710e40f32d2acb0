"""Benchmarks that build their own tables, and time Nunatak beside a peer."""
