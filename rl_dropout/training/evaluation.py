"""Scoring the greedy policy, in an environment of its own."""

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gymnasium.spaces import Discrete

from rl_dropout.agent.actions import Unlisted
from rl_dropout.agent.agent import Agent
from rl_dropout.agent.encoding import Encoder, describe
from rl_dropout.config.tree import Config, Monitoring
from rl_dropout.config.user_code import require_present
from rl_dropout.envs.task import Env, Task
from rl_dropout.envs.tasks import task_of
from rl_dropout.errors import UserError
from rl_dropout.learning.settings import Model
from rl_dropout.learning.types import Stream, Transition
from rl_dropout.storage.logs import INFO, MOST_ACTIONS, tracked_column
from rl_dropout.storage.rows import RowScores
from rl_dropout.training.environments import keeps_statistics, make_env, share_normalisation
from rl_dropout.training.generators import Generators
from rl_dropout.training.listeners.tracker import Tracker
from rl_dropout.training.loop import play
from rl_dropout.training.worlds import GymWorld

# Steps for which an episode may go on: without a known time limit, and with one.
PATIENCE, MOST_PATIENCE = 10_000, 100_000
PROBE_STEPS = 20


class Score(NamedTuple):
    average_reward: float
    episode_return: float | None  # None if an episode would not end, and might have got worse.
    success: float | None = None
    others: dict[str, float | None] | None = None  # By their columns.

    def columns(self, has_episodes: bool) -> dict[str, float | None]:
        columns: dict[str, float | None] = {"greedy_average_reward": self.average_reward}
        if has_episodes:
            columns["greedy_episode_return"] = self.episode_return
        if self.success is not None:
            columns["greedy_success"] = self.success
        return columns | (self.others or {})

    def rank(self, curve: str) -> float:
        value = getattr(self, curve)
        return -math.inf if value is None else float(value)


def second_env(config: Config, first: Env, rendered: bool = False) -> Env:
    """Made as the first was, so a problem that is drawn at random when it is made is the same."""
    require_present("evaluation_env_kwargs", config.evaluation_env_kwargs)
    try:
        with Generators(first).seeded(Stream.GLOBALS.key(config.seed)):
            arguments = config.env_kwargs | config.evaluation_env_kwargs
            env = make_env(config.replace(env_kwargs=arguments), rendered)
    except Exception as error:
        if config.evaluation_env_kwargs and isinstance(error, UserError):
            raise UserError(f"In evaluation_env_kwargs: {error}") from error
        raise UserError(
            f"Cannot make a second environment to evaluate in ({error}). To do without, pass "
            "--evaluation-steps 0 (in Python, evaluation_steps=0), which --resume takes too."
        ) from error
    if env.unwrapped is first.unwrapped:
        raise UserError("The env function must make a new environment on every call.")
    task_of(env).hold_out(first)
    shapes = [
        Encoder(describe(each.observation_space, Discrete(1)), Model(memory=False)).problem
        for each in (first, env)
    ]
    if shapes[0] != shapes[1] or env.action_space != first.action_space:
        raise UserError(
            f"The environment to evaluate in has {env.observation_space} and {env.action_space}, "
            f"but the one to train in has {first.observation_space} and {first.action_space}."
        )
    return env


def action_names(task: Task, agent: Agent) -> Sequence[str]:
    """By index. An environment may name its own, as `action_names`. Unlisted ones have none."""
    actions = agent.encoder.actions
    if isinstance(actions, Unlisted):
        return ()
    own = getattr(task.env.unwrapped, "action_names", task.action_names)
    names = list(map(str, own)) if isinstance(own, list | tuple) else []
    is_fit = len(set(names)) == len(names) == actions.count
    # A wrapper with actions of its own may have put them in another order.
    return (
        names
        if is_fit and task.env.action_space is task.env.unwrapped.action_space
        else actions.names()
    )


def most_steps(monitoring: Monitoring, after: int, trained: int, time_limit: int) -> int:
    """What an evaluation can take, with its last episode. `after` is as for `length_after`."""
    budget = monitoring.length_after(after)
    limit = time_limit or max(budget, trained, PATIENCE * (budget == monitoring.evaluation_steps))
    return budget + min(limit, max(budget, MOST_PATIENCE)) if budget else 0


class GreedyEvaluation:
    def __init__(self, agent: Agent, training: Tracker, closing: contextlib.ExitStack) -> None:
        self._agent, self._config = agent, agent.config
        self._training, self._closing = training, closing.enter_context(contextlib.ExitStack())
        self._task: Task | None = None  # Made when it is first needed.
        self.row_scores: RowScores | None = None  # Of the last score, on a table.
        self._taken: Counter[int] = Counter()  # The actions of the last score.
        if training.task.rows and self._config.evaluation_env_kwargs:
            self._own_task()  # A checkpoint must know whether its rows are new.

    def _own_task(self) -> Task:
        if self._task is None:
            first = self._training.task.env
            self._task = task_of(self._closing.enter_context(second_env(self._config, first)))
        return self._task

    def start_afresh(self, agent: Agent) -> None:
        """So that the next score does not depend on what was evaluated before."""
        self._closing.close()
        self._task, self._agent = None, agent

    def has_drifted(self, seed: int) -> bool:
        """Whether training's environment now differs from a new one. This ends its episode."""
        trained_in = self._training.task
        is_held_out = self._config.evaluation_env_kwargs or trained_in.rows
        if is_held_out or keeps_statistics(trained_in.env):
            return False
        new, again, used = (
            self._probe(task, seed) for task in (self._own_task(), self._own_task(), trained_in)
        )
        return new == again != used  # One that ignores its seed can show nothing.

    def _probe(self, task: Task, seed: int) -> list[tuple[bytes, float]]:
        with Generators(task.env).seeded(seed):
            steps = itertools.islice(self._steps(task, seed), PROBE_STEPS)
            return [(step.next_observation.tobytes(), step.reward) for [step] in steps]

    def _steps(self, task: Task, seed: int) -> Iterator[list[Transition]]:
        world = GymWorld(task, seed, self._config.exploration.action_masks)
        return play(world, [self._agent.frozen(seed)])

    def score(self, seed: int, budget: int, is_final: bool = True) -> Score:
        """The final score of a table is of every held-out row, once."""
        trained_in = self._training.task.env
        task = self._own_task()
        if task.rows:
            budget = task.rows if is_final else min(task.rows, budget)
        share_normalisation(task.env, self._agent.encoder, keeps_learning=False)
        # The two may share their spaces, as attributes of one class.
        with Generators(trained_in).seeded(seed), Generators(task.env).seeded(seed):
            return self._play(task, seed, budget)

    @property
    def action_shares(self) -> dict[str, float]:
        """Of the last score's commonest actions, by name."""
        names, steps = action_names(self._own_task(), self._agent), self._taken.total()
        commonest = sorted(self._taken.most_common(MOST_ACTIONS)) if names else []
        return {names[action]: count / steps for action, count in commonest}

    def _play(self, task: Task, seed: int, budget: int) -> Score:
        """Whole episodes, until `budget` steps have passed."""
        tracker, training = Tracker(task, track=self._config.track), self._training
        tracker.reports_returns = training.reports_returns
        self._taken.clear()
        episodes = list(self._episodes(tracker, seed, budget))
        self.row_scores = tracker.row_scores if task.rows else None
        # Cutting an episode off can only flatter it if a step can cost something.
        is_cut_off = tracker.step > tracker.episode_start
        is_unknown = is_cut_off and (tracker.has_cost or training.has_cost)
        if tracker.step > budget and len(episodes) > 1:
            # The episode that spans the end tends to be a long one. Without it, the mean is
            # unbiased (Glynn and Heidelberger 1990).
            episodes.pop()
            is_cut_off = False

        def mean(column: str) -> float:
            return math.fsum(each.get(column, 0) for each in episodes) / len(episodes)

        others: dict[str, float | None] = {"greedy_episode_length": mean("length")}
        others |= tracker.unusable_columns()
        for key in self._config.track:
            per_step, per_episode = (
                tracked_column(key, curve) for curve in ("average_reward", "episode_return")
            )
            others[per_step] = tracker.totals.get(key, 0.0) / tracker.step
            others[per_episode] = None if is_cut_off else mean(INFO + key)
        return Score(
            tracker.total_reward / tracker.step,
            None if is_unknown else mean("return"),
            mean("success") if tracker.knows_success or training.knows_success else None,
            others,
        )

    def _episodes(self, tracker: Tracker, seed: int, budget: int) -> Iterator[dict[str, float]]:
        """As `episodes.csv` has them. The last may be cut off."""
        patience, is_brief = budget, budget < self._config.monitoring.evaluation_steps
        training = self._training
        if training.curve == "episode_return":
            limit = tracker.task.time_limit or max(
                0 if is_brief else PATIENCE, min(5 * training.usual_length, training.step)
            )
            patience = max(budget, int(min(limit, MOST_PATIENCE)))
        for [transition] in self._steps(tracker.task, seed):
            tracker.record(transition)
            self._taken[transition.action] += 1
            if tracker.ended:
                yield tracker.ended
                if tracker.step >= budget:
                    return
            elif tracker.step - tracker.episode_start >= patience:
                yield {"return": tracker.return_so_far, "length": patience}
                return
