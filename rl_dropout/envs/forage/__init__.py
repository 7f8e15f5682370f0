"""The 9-eye world of 2015. Drawing is kept apart from physics."""
