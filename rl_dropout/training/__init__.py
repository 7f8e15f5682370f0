"""The loop, its worlds, and the session that steps and saves runs."""
