"""Scoring the greedy policy, in an environment of its own."""

import contextlib
import copy
import math
from collections.abc import Iterator
from typing import NamedTuple

from gymnasium.wrappers import NormalizeObservation

from rl_dropout.agent.agent import Agent
from rl_dropout.config.tree import Config
from rl_dropout.envs.task import Env, Task
from rl_dropout.envs.tasks import task_of
from rl_dropout.errors import UserError
from rl_dropout.learning.types import Stream
from rl_dropout.training.environments import make_env, wrappers_of
from rl_dropout.training.generators import Generators
from rl_dropout.training.listeners.tracker import Tracker
from rl_dropout.training.loop import play
from rl_dropout.training.worlds import GymWorld

# Steps for which an episode may go on: without a known time limit, and with one.
PATIENCE, MOST_PATIENCE = 10_000, 100_000


class Score(NamedTuple):
    average_reward: float
    episode_return: float | None  # None if an episode would not end, and might have got worse.
    success: float | None = None

    def rank(self, curve: str) -> float:
        value = getattr(self, curve)
        return -math.inf if value is None else float(value)


def second_env(config: Config, first: Env) -> Env:
    """Made as the first was, so a problem that is drawn at random when it is made is the same."""
    try:
        with Generators(first).seeded(Stream.GLOBALS.key(config.seed)):
            env = make_env(config)
    except Exception as error:
        raise UserError(
            f"Cannot make a second environment to evaluate in ({error}). To do without, pass "
            "--evaluation-steps 0 (in Python, evaluation_steps=0), which --resume takes too."
        ) from error
    if env.unwrapped is first.unwrapped:
        raise UserError("The env function must make a new environment on every call.")
    return env


class GreedyEvaluation:
    def __init__(self, agent: Agent, training: Tracker, closing: contextlib.ExitStack) -> None:
        self._agent, self._config = agent, agent.config
        self._training, self._closing = training, closing
        self._task: Task | None = None  # Made when it is first needed.

    def score(self, seed: int) -> Score:
        trained_in = self._training.task.env
        if self._task is None:
            self._task = task_of(self._closing.enter_context(second_env(self._config, trained_in)))
        pairs = zip(wrappers_of(trained_in), wrappers_of(self._task.env), strict=False)
        for theirs, ours in pairs:  # The weights suit the statistics that they were trained with.
            if isinstance(theirs, NormalizeObservation) and isinstance(ours, NormalizeObservation):
                ours.obs_rms, ours.update_running_mean = copy.deepcopy(theirs.obs_rms), False
        # The two may share their spaces, as attributes of one class.
        with Generators(trained_in).seeded(seed), Generators(self._task.env).seeded(seed):
            return self._play(self._task, seed)

    def _play(self, task: Task, seed: int) -> Score:
        """Whole episodes, until `evaluation_steps` steps have passed."""
        tracker, training = Tracker(task), self._training
        episodes = list(self._episodes(tracker, seed))
        returns = [value for value, _ in episodes]
        # Cutting an episode off can only flatter it if a step can cost something.
        is_unknown = tracker.step > tracker.episode_start and (
            tracker.has_cost or training.has_cost
        )
        knows_success = tracker.knows_success or training.knows_success
        return Score(
            tracker.total_reward / tracker.step,
            None if is_unknown else math.fsum(returns) / len(returns),
            sum(success for _, success in episodes) / len(episodes) if knows_success else None,
        )

    def _episodes(self, tracker: Tracker, seed: int) -> Iterator[tuple[float, bool]]:
        """Each one's return and success. The last may be cut off."""
        patience = budget = self._config.monitoring.evaluation_steps
        if self._training.curve == "episode_return":
            limit = tracker.task.time_limit or max(PATIENCE, 5 * self._training.usual_length)
            patience = max(budget, int(min(limit, MOST_PATIENCE)))
        world = GymWorld(tracker.task, seed, self._config.exploration.action_masks)
        for [transition] in play(world, [self._agent.greedy_copy(seed)]):
            tracker.record(transition)
            if tracker.ended:
                yield tracker.ended["return"], bool(tracker.ended.get("success"))
                if tracker.step >= budget:
                    return
            elif tracker.step - tracker.episode_start >= patience:
                yield tracker.return_so_far, False
                return
