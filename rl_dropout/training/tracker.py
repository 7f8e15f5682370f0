"""The running figures of one agent: rewards, episodes, items eaten and Deep Sea's score."""

import math
from collections import deque
from typing import Any

from rl_dropout.agents.replay import Transition

WINDOW = 1000  # Steps behind `average_reward` and `episode_return`.
FEWEST_EPISODES = 10  # `episode_return` reaches further back if the window holds fewer.
SOLVED_BELOW = 0.9  # bsuite's rule: the share of all episodes that missed the prize.


class Tracker:
    def __init__(self) -> None:
        self.step = self.episodes = self.missed_prizes = 0
        self.red_eaten = self.yellow_eaten = 0
        self.total_reward = 0.0
        self.episodes_to_solve: int | None = None
        self.rewards: deque[float] = deque(maxlen=WINDOW)
        self.returns: deque[tuple[int, float]] = deque()  # By the step at which each ended.
        self.abandon_episode()

    def abandon_episode(self) -> None:
        self.episode_start, self.return_so_far = self.step, 0.0

    def record(self, transition: Transition) -> dict[str, float] | None:
        """Returns the episode's return and length, if this step ended one."""
        _, _, reward, _, terminated, truncated, info = transition
        self.step += 1
        self.total_reward += reward
        self.return_so_far += reward
        self.rewards.append(reward)
        if "red_eaten" in info:
            self.red_eaten += int(info["red_eaten"])
            self.yellow_eaten += int(info.get("yellow_eaten", 0))
        if not (terminated or truncated):
            return None

        self.episodes += 1
        self.returns.append((self.step, self.return_so_far))
        while len(self.returns) > FEWEST_EPISODES and self.returns[0][0] <= self.step - WINDOW:
            self.returns.popleft()
        self.missed_prizes += bool(info.get("missed_prize", True))
        if not self.episodes_to_solve and self.missed_prizes / self.episodes < SOLVED_BELOW:
            self.episodes_to_solve = self.episodes
        episode = {"return": self.return_so_far, "length": self.step - self.episode_start}
        self.abandon_episode()
        return episode

    @property
    def average_reward(self) -> float | None:
        return math.fsum(self.rewards) / len(self.rewards) if self.rewards else None

    @property
    def episode_return(self) -> float | None:
        usual_length = self.episode_start / max(self.episodes, 1)
        if self.episodes and self.step - self.episode_start > max(WINDOW, 5 * usual_length):
            return self.return_so_far  # The agent is stuck, or no longer fails: say what it earns.
        returns = [value for _, value in self.returns]
        return math.fsum(returns) / len(returns) if returns else None

    def state_dict(self) -> dict[str, Any]:
        return vars(self) | {"rewards": list(self.rewards), "returns": list(self.returns)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in vars(self)})
        self.rewards, self.returns = deque(state["rewards"], WINDOW), deque(state["returns"])
