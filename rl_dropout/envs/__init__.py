"""The Forage world, Deep Sea and the one-step memory. Drawing is kept apart from physics."""
