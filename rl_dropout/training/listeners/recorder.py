"""The listener that writes a run's rows of metrics and its episodes."""

import math
from typing import Any

from rl_dropout.agent.agent import Agent
from rl_dropout.kernels.bits import derive
from rl_dropout.learning.types import Array, Stream, Transition
from rl_dropout.storage.checkpoint import require_savable
from rl_dropout.storage.logs import LOG_EVERY, Logs, Row
from rl_dropout.training.listeners.coverage import Coverage
from rl_dropout.training.listeners.tracker import Tracker

SPREAD_SAMPLES = 16


def metrics_row(agent: Agent, tracker: Tracker, **measured: float | None) -> Row:
    """`measured` fills the columns that take work or state to know."""
    assert agent.runner and agent.trainer
    row = {
        "step": tracker.step,
        "average_reward": tracker.average_reward,
        "episode_return": tracker.episode_return,
        "total_reward": tracker.total_reward,
        "loss": None,
    }
    if agent.q.is_stochastic:
        row["q_spread"] = None
    if agent.trainer.bonus is not None:
        row["bonus"] = None
    row |= {name: value for name, value in measured.items() if name in row}
    row |= tracker.counters | agent.runner.policy.schedule(tracker.step)
    row["coverage"] = measured.get("coverage")
    if tracker.regret is not None and math.isfinite(tracker.regret):
        row["regret"] = tracker.regret
    return row | {"success": tracker.success} if tracker.knows_success else row


class Recorder:
    def __init__(self, agent: Agent, tracker: Tracker, coverage: Coverage, logs: Logs) -> None:
        self._agent, self._tracker, self._logs, config = agent, tracker, logs, agent.config
        self._coverage, self._logged_updates = coverage, 0
        self._all_used_by = config.learns_from + config.learning.update_every + LOG_EVERY

    def record(self, transition: Transition) -> None:
        tracker = self._tracker
        if tracker.ended:
            self._logs.write_episode({"step": tracker.step} | tracker.ended)
        if tracker.step % LOG_EVERY == 0:
            self._write_row(transition.next_observation)

    def _write_row(self, observation: Array) -> None:
        agent, step = self._agent, self._tracker.step
        runner, trainer = agent.runner, agent.trainer
        assert runner and trainer
        updates = trainer.learner.updates - self._logged_updates
        self._logged_updates += updates
        if not math.isfinite(loss := trainer.learner.take_loss()):
            what = "The loss became NaN" if math.isnan(loss) else "The loss became infinite"
            raise agent.diverged(what)
        if step <= self._all_used_by:  # Not only when the first checkpoint is due.
            require_savable([part.state_dict() for part in (runner.policy, trainer.bonus) if part])
        means = {"loss": loss / updates, "bonus": trainer.take_bonus() / updates} if updates else {}
        measured = {"q_spread": self._spread(observation), "coverage": self._coverage.count}
        self._logs.write_metrics(metrics_row(agent, self._tracker, **measured, **means))

    def finish(self) -> None:
        """A run that ends before its first row gets one, which resuming takes back."""
        if 0 < self._tracker.step < LOG_EVERY:
            row = metrics_row(self._agent, self._tracker, coverage=self._coverage.count)
            self._logs.write_metrics(row)
            self._logs.flush(to_disk=True)

    def _spread(self, observation: Array) -> float | None:
        """The deviation of sampled Q-values, averaged over the actions."""
        if not self._agent.q.is_stochastic:
            return None
        draw = derive(Stream.MONITORING.key(self._agent.config.seed), self._tracker.step)
        samples = self._agent.q.values(observation, draw, SPREAD_SAMPLES)
        return float(samples.std(axis=0, dtype=float).mean())

    def state_dict(self) -> dict[str, Any]:
        return {"logged_updates": self._logged_updates}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._logged_updates = state["logged_updates"]
