"""The run on disk. No other package knows a run's files."""
