"""A contextual bandit made from a table."""
