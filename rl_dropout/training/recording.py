"""The listener that writes a run's rows of metrics and its episodes."""

import math
from typing import Any

from rl_dropout.agents.agent import Agent, Stream
from rl_dropout.agents.replay import Array, Transition
from rl_dropout.config.tree import Config
from rl_dropout.errors import Diverged
from rl_dropout.kernels.bits import derive
from rl_dropout.storage.logs import LOG_EVERY, Logs, Row
from rl_dropout.training.tracker import Tracker

SPREAD_SAMPLES = 16


def diverged(what: str, step: int, config: Config) -> Diverged:
    return Diverged(
        f"{what} by step {step:,}. Try a lower --learning-rate (it is "
        f"{config.learning.learning_rate:g}), --loss huber or --max-grad-norm 10."
    )


def metrics_row(
    agent: Agent, tracker: Tracker, loss: float | None = None, spread: float | None = None
) -> Row:
    row = {
        "step": tracker.step,
        "average_reward": tracker.average_reward,
        "episode_return": tracker.episode_return,
        "total_reward": tracker.total_reward,
        "loss": loss,
    }
    if agent.learner.model.is_stochastic:
        row["q_spread"] = spread
    return row | tracker.counters | agent.policy.schedule(tracker.step)


class Recorder:
    def __init__(self, config: Config, agent: Agent, tracker: Tracker, logs: Logs) -> None:
        self._config, self._agent, self._tracker, self._logs = config, agent, tracker, logs
        self._logged_updates = 0

    def record(self, transition: Transition) -> None:
        tracker = self._tracker
        if tracker.ended:
            self._logs.write_episode({"step": tracker.step} | tracker.ended)
        if tracker.step % LOG_EVERY == 0:
            loss, spread = self._take_loss(), self._spread(transition.next_observation)
            self._logs.write_metrics(metrics_row(self._agent, tracker, loss, spread))

    def _take_loss(self) -> float | None:
        learner = self._agent.learner
        total, updates = learner.take_loss(), learner.updates - self._logged_updates
        self._logged_updates = learner.updates
        if not math.isfinite(total):
            what = "The loss became NaN" if math.isnan(total) else "The loss became infinite"
            raise diverged(what, self._tracker.step, self._config)
        return total / updates if updates else None

    def _spread(self, observation: Array) -> float | None:
        """The deviation of sampled Q-values, averaged over the actions."""
        if not self._agent.learner.model.is_stochastic:
            return None
        draw = derive(Stream.MONITORING.key(self._config.seed), self._tracker.step)
        samples = self._agent.learner.values(observation, draw, SPREAD_SAMPLES)
        return float(samples.std(axis=0, dtype=float).mean())

    def state_dict(self) -> dict[str, Any]:
        return {"logged_updates": self._logged_updates}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._logged_updates = state["logged_updates"]
