"""A policy of one's own. In this folder, run: train-agent --policy own_policy:Sticky"""

import numpy as np

from rl_dropout import Policy, QView, best_action


class Sticky(Policy):
    """Thompson sampling that commits to each choice for a few steps."""

    q_model = "dropout"
    action = steps_left = 0

    def start_episode(self) -> None:
        self.steps_left = 0

    def act(self, q: QView, step: int, rng: np.random.Generator) -> int:
        if self.steps_left == 0:
            self.action, self.steps_left = best_action(q.sample(), rng), int(rng.integers(1, 5))
        self.steps_left -= 1
        return self.action

    def state_dict(self) -> dict[str, int]:  # So that a resumed run goes on exactly.
        return {"action": self.action, "steps_left": self.steps_left}
