"""A run's settings: the tree, its sources, and the user's code that it names."""
