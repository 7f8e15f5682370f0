"""Arms and sweeps, executors, statistics and the report."""
