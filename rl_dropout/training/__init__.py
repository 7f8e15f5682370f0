"""The config, the loop, the run folder, checkpoints and logging."""
