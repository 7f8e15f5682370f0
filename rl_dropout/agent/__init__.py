"""The agent: its inputs, its parts and its file."""
