"""Parallel execution and persistence of results: threads, dask, the cache and checkpoints."""
