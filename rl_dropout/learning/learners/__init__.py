"""The Q-learning update: the torch reference, and the compiled learner that must equal it."""
