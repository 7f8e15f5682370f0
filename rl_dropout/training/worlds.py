"""The loop's two worlds: any Gymnasium environment, and an arena that agents share."""

import array
import logging
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from rl_dropout.agents.types import Array, Mask, Transition
from rl_dropout.config.tree import Config
from rl_dropout.envs.chart import Place
from rl_dropout.envs.task import Task
from rl_dropout.errors import UserError
from rl_dropout.training.environments import OLD_API
from rl_dropout.training.generators import Generators, rng_state, set_rng_state
from rl_dropout.training.masks import KEY, MaskReader
from rl_dropout.training.observations import Encoder, describe

logger = logging.getLogger(__name__)


class GymWorld:
    """One agent in a Gymnasium environment."""

    def __init__(self, task: Task, config: Config, seed: int) -> None:
        self.task, self.env = task, task.env
        self.encoder = Encoder(describe(task.env), config.model)
        self.encoders = [self.encoder]
        self._masks = None
        if config.exploration.action_masks:
            self._masks = MaskReader(task.env, self.encoder.problem.n_actions)
        self.legal: list[Mask | None] = [None]
        self.observations: list[Array] = []
        self.starts: list[Place | None] = [None]  # On the task's chart, of the present episode.
        self.needs_reset = True
        self._seed = seed % 2**31  # Some environments hand it on to 32-bit generators.
        self._step, self._can_snapshot = task.step, task.can_snapshot
        self._generators = Generators(task.env)
        # With these three, someone else's environment can be brought back to the present step.
        self._rng_before_episode: Any = None
        self._generators_before_episode: Any = None
        self._episode_actions = array.array("i")

    def reset(self) -> None:
        is_first = self._rng_before_episode is None
        try:
            outcome = self.env.reset(seed=self._seed if is_first else None)
        except TypeError as error:
            if not re.search("unexpected keyword argument '(seed|options)'", str(error)):
                raise
            raise UserError(f"{error}. {OLD_API}") from error
        if not (isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[1], dict)):
            raise UserError(f"The environment's reset gave no (observation, info). {OLD_API}")
        raw, info = outcome
        self.legal = [self._masks.read(raw, info, is_last=False) if self._masks else None]
        self.observations, self.needs_reset = [self.encoder.start(raw)], False
        if chart := self.task.chart:
            self.starts = [chart.place(0)]

    def step(self, actions: Sequence[int]) -> list[Transition]:
        action, masks, legal = actions[0], self._masks, None
        outcome = self._step(action + self.encoder.first_action)
        if len(outcome) != 5:
            raise UserError(f"The environment's step gave {len(outcome)} values. {OLD_API}")
        raw, reward, terminated, truncated, info = outcome
        if type(reward) is not float:
            reward = float(_single("reward", reward))
        if not math.isfinite(reward):
            raise UserError(f"The environment gave a reward of {reward}. Rewards must be finite.")
        if type(terminated) is not bool or type(truncated) is not bool:
            terminated = bool(_single("terminated", terminated))
            truncated = bool(_single("truncated", truncated))
        if masks and not terminated and (KEY in info or not masks.is_only_in_info):
            legal = masks.read(raw, info, is_last=truncated)
        before, after = self.observations[0], self.encoder.follow(raw, action)
        self.observations[0], self.legal[0] = after, legal
        if terminated or truncated:
            self._end_episode()
        elif not self._can_snapshot:
            self._episode_actions.append(action)
        return [Transition(before, action, reward, after, terminated, truncated, info, legal)]

    def _end_episode(self) -> None:
        self.needs_reset = True
        self._rng_before_episode = rng_state(self.env.np_random)
        self._generators_before_episode = self._generators.state()
        del self._episode_actions[:]

    def state_dict(self) -> dict[str, Any]:
        state = {
            "observation": None if self.needs_reset else self.observations[0],
            "rng_before_episode": self._rng_before_episode,
            "generators_before_episode": self._generators_before_episode,
            "actions": np.array(self._episode_actions, np.int32),
        }
        if self._can_snapshot and not self.needs_reset:
            state |= {
                "snapshot": self.task.snapshot(),
                "rng": rng_state(self.env.np_random),
            }
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Leaves `needs_reset` set if there is no episode to continue."""
        self._rng_before_episode = state["rng_before_episode"]
        if self._rng_before_episode is not None:
            self.env.reset(seed=self._seed)
            set_rng_state(self.env.np_random, self._rng_before_episode)
        if generators := state["generators_before_episode"]:
            self._generators.restore(generators)
            self._generators_before_episode = generators
        if state["observation"] is None:
            return
        self.reset()
        if self._can_snapshot and "snapshot" in state:
            self.task.restore(state["snapshot"])
            set_rng_state(self.env.np_random, state["rng"])
            self.observations = [state["observation"]]
            self.encoder.restore(state["observation"])
        for action in state["actions"].tolist():
            if not self.needs_reset:
                self.step([action])
        if self.needs_reset or not np.array_equal(self.observations[0], state["observation"]):
            logger.warning(
                "Replaying the unfinished episode gave another observation, so a new episode "
                "starts. For an exact resume, an environment must keep nothing between episodes."
            )
            self._end_episode()


def _single(name: str, value: Any) -> Any:
    """A number or a flag, which may come inside a list or an array of one."""
    if isinstance(value, int | np.generic):
        return value
    if (
        np.size(value) != 1
        or np.asarray(value).dtype.kind in "US"
        or (value is None and name == "reward")
    ):
        raise UserError(f"The environment's {name} must be a single value, not {value!r}.")
    return np.asarray(value).item()


class SharedWorld:
    """Several agents in the arena that a task offers."""

    def __init__(self, task: Task, configs: Sequence[Config], seed: int) -> None:
        self.task, self.env, self.arena = task, task.env, task.shared_arena()
        self.encoders = [Encoder(describe(task.env), config.model) for config in configs]
        self.legal: list[Mask | None] = [None] * len(configs)
        self.observations: list[Array] = []
        self.starts: list[Place | None] = []
        self.needs_reset = True
        self._rng = np.random.default_rng(seed)

    def reset(self) -> None:
        self.arena.start(self._rng, len(self.encoders))
        sights = zip(self.encoders, self.arena.sights, strict=True)
        self.observations = [encoder.start(raw) for encoder, raw in sights]
        if chart := self.task.chart:
            self.starts = [chart.place(agent) for agent in range(len(self.encoders))]
        self.needs_reset = False

    def step(self, actions: Sequence[int]) -> list[Transition]:
        transitions = []
        for agent, (reward, info) in enumerate(self.arena.step(self._rng, actions)):
            before, action = self.observations[agent], actions[agent]
            after = self.encoders[agent].follow(self.arena.sights[agent], action)
            transitions.append(Transition(before, action, reward, after, False, False, info))
        self.observations = [transition.next_observation for transition in transitions]
        return transitions

    def state_dict(self) -> None:
        """A shared world is not saved: no agent could go on without the others."""


def make_world(task: Task, configs: Sequence[Config], seed: int) -> GymWorld | SharedWorld:
    return SharedWorld(task, configs, seed) if configs[1:] else GymWorld(task, configs[0], seed)
