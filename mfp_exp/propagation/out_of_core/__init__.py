"""Out-of-core computation: the memory budget, streaming to disk, and sharding with Ray."""
