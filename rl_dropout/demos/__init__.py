"""The supervised demos behind `dropout-demo`. They are a command, not a Python interface."""
