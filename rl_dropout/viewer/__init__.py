"""The pygame window, its panels, and recordings."""
