"""The listener that writes a run's rows of metrics and its episodes."""

import math
from typing import Any

from rl_dropout.agent.actions import Unlisted
from rl_dropout.agent.agent import Agent
from rl_dropout.learning.types import Transition
from rl_dropout.storage.logs import ACTION, INFO, LOG_EVERY, MOST_ACTIONS, SOURCE, Logs
from rl_dropout.training.listeners.coverage import Coverage
from rl_dropout.training.listeners.tracker import Tracker


class Recorder:
    def __init__(self, agent: Agent, tracker: Tracker, coverage: Coverage, logs: Logs) -> None:
        self._agent, self._tracker, self._coverage, self._logs = agent, tracker, coverage, logs
        # Since the last row: each step's action, and each episode's length.
        self._actions: list[int] = []
        self._lengths: list[float] = []

    def record(self, transition: Transition) -> None:
        tracker = self._tracker
        self._actions.append(transition.action)
        if tracker.ended:
            self.record_episode()
        if tracker.step % LOG_EVERY == 0:
            self._write_row()

    def record_episode(self) -> None:
        if ended := self._tracker.ended:
            self._logs.write_episode({"step": self._tracker.step} | ended)
            self._lengths.append(ended["length"])

    def _write_row(self) -> None:
        tracker, lengths = self._tracker, self._lengths
        row: dict[str, float | None] = {
            "step": tracker.step,
            "average_reward": tracker.average_reward,
            "episode_return": tracker.episode_return,
            "total_reward": tracker.total_reward,
        }
        later: dict[str, float | None] = {
            **tracker.counters,
            **{SOURCE + name: mean for name, mean in tracker.reward_by_source.items()},
            "coverage": self._coverage.count,
            "episode_length": sum(lengths) / len(lengths) if lengths else None,
            **self._action_shares(),
            **{INFO + key: total for key, total in tracker.totals.items()},
        }
        if tracker.regret is not None and math.isfinite(tracker.regret):
            later["regret"] = tracker.regret
        if tracker.knows_success:
            later["success"] = tracker.success
        for name, value in self._agent.take_metrics():
            # A user's name must not take a column of ours, or start a spreadsheet's formula.
            while name in (*row, *later, "regret", "success") or not name[:1].isalnum():
                name = f"own_{name}"
            row[name] = value
        self._logs.write_metrics(row | later)
        self._actions, self._lengths = [], []

    def _action_shares(self) -> dict[str, float]:
        taken, count = self._actions, self._agent.problem.n_actions
        if isinstance(self._agent.encoder.actions, Unlisted):
            return {}
        if count > MOST_ACTIONS:
            return {f"{ACTION}commonest": max(map(taken.count, set(taken))) / len(taken)}
        return {f"{ACTION}{index}": taken.count(index) / len(taken) for index in range(count)}

    def finish(self) -> None:
        """A run that ends before its first row gets one, which resuming takes back."""
        if self._actions and self._tracker.step < LOG_EVERY:
            self._write_row()
            self._logs.flush(to_disk=True)

    def state_dict(self) -> dict[str, Any]:
        return {"actions": list(self._actions), "lengths": list(self._lengths)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._actions, self._lengths = list(state["actions"]), list(state["lengths"])
