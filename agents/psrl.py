"""Posterior sampling for RL (Osband et al. 2013), as an example of a learner of your own.

compare-agents --env rl_dropout/RiverSwim-v0 --steps 10000 --policies count --learners psrl:Psrl
"""

from typing import Any

import numpy as np


class Psrl:
    """For numbered states and actions. It follows a sampled world's best policy for a while."""

    def __init__(self, env: Any, seed: int, horizon: int = 50, largest_reward: float = 100) -> None:
        """`largest_reward` is a guess, which grows with what is seen. A low one explores little."""
        self.env, self.rng, self.horizon = env, np.random.default_rng(seed), horizon
        states, actions = env.observation_space.n, env.action_space.n
        # A Dirichlet prior on what follows each action. The last column is the episode's end.
        self.moves = np.full((states, actions, states + 1), 1 / states)
        self.moves[..., -1] = 0
        self.tries, self.earned = np.ones((states, actions)), np.zeros((states, actions))
        self.largest_reward = largest_reward

    def learn(self, total_timesteps: int) -> None:
        state, _ = self.env.reset()
        for step in range(total_timesteps):
            if step % self.horizon == 0:
                policy = self.plan(self.rng.gamma(self.moves), self.sampled_rewards())
            action = policy[state]
            after, reward, terminated, truncated, _ = self.env.step(action)
            self.moves[state, action, -1 if terminated else after] += 1
            self.tries[state, action] += 1
            self.earned[state, action] += reward
            self.largest_reward = max(self.largest_reward, abs(reward))
            state = self.env.reset()[0] if terminated or truncated else after
        self.policy = self.plan(self.moves, self.earned / self.tries)

    def sampled_rewards(self) -> Any:
        """The prior counts as one try, which paid about the largest reward."""
        means = (self.earned + self.largest_reward) / self.tries
        return self.rng.normal(means, self.largest_reward / np.sqrt(self.tries))

    def plan(self, weights: Any, rewards: Any) -> Any:
        """The best action in each state, by value iteration."""
        chances, values = weights[..., :-1] / weights.sum(axis=2, keepdims=True), rewards
        for _ in range(self.horizon):
            values = rewards + chances @ values.max(axis=1)
        return values.argmax(axis=1)

    def predict(self, observation: int, deterministic: bool = True) -> tuple[int, None]:
        return self.policy[observation], None
