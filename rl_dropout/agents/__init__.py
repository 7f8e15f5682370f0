"""Action rules, Q-models, the replay and the two learners."""
