"""Policies, bonuses, Q-models, the replay and the two learners."""
