"""The controller of the setting `learner`: another library's, with `learn` and `predict`."""

import copy
import inspect
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_dropout.agent.actions import Actions
from rl_dropout.agent.controller import Controller, Position
from rl_dropout.agent.predictor import Predictor
from rl_dropout.config.tree import Config
from rl_dropout.config.user_code import checked_arguments, loaded, parameters_taken
from rl_dropout.envs.task import Env
from rl_dropout.errors import UserError
from rl_dropout.learning.policies import random_action
from rl_dropout.learning.types import Stream

SMALLEST_PICTURE = 36  # Pixels on a side, for Stable-Baselines3's convolutions.


def make_learner(config: Config, env: Env, seed: int) -> Any:
    source, arguments = loaded("learner", config.learner), config.learner_kwargs
    usage = "learner must be a function of (env, seed), or an algorithm of Stable-Baselines3"
    if not callable(source) or (hasattr(source, "predict") and not isinstance(source, type)):
        raise UserError(f"{usage}. To play one that is trained already, give it as fixed.")
    taken = parameters_taken(source, arguments)
    arguments = checked_arguments("learner_kwargs", arguments, config.name, taken or [*arguments])
    try:
        if taken[:2] == ["policy", "env"]:
            usual = {"policy": _network_for(env.observation_space), "env": env, "seed": seed}
            learner = source(**usual | arguments)
        else:
            inspect.signature(source).bind(env, seed, **arguments)
            learner = source(env, seed, **arguments)
    except (AssertionError, NotImplementedError, TypeError) as error:  # As they refuse a space.
        raise UserError(f"Cannot make {config.name}: {error}.") from error
    if not all(callable(getattr(learner, method, None)) for method in ("learn", "predict")):
        raise UserError(f"{usage}. What it makes needs learn and predict, unlike {learner!r}.")
    return learner


def _network_for(space: spaces.Space[Any]) -> str:
    if isinstance(space, spaces.Dict):
        return "MultiInputPolicy"
    sides = sorted(space.shape or ())
    is_picture = space.dtype == np.uint8 and len(sides) == 3 and sides[1] >= SMALLEST_PICTURE
    return "CnnPolicy" if is_picture else "MlpPolicy"


class Contender(Controller):
    """It acts by `predict`. In training the learner takes its own steps, through `take`."""

    def __init__(self, actions: Actions, seed: int, predictor: Predictor | None = None) -> None:
        self._actions, self.predictor = actions, predictor
        self._rng = np.random.default_rng(Stream.RULE.key(seed))
        self.overruled = 0  # Actions that a mask forbade.

    def start_episode(self) -> None:
        if self.predictor:
            self.predictor.reset()

    def act(self, position: Position, step: int) -> int:
        assert self.predictor
        return self.take(position, self.predictor(position.observation, position.legal))

    def take(self, position: Position, action: Any) -> int:
        """An illegal one gives way to a random legal one, as for a user's policy."""
        index, position.exact = self._actions.checked(action, "The learner chose")
        if position.legal is not None and not position.legal[index]:
            self.overruled += 1
            return random_action(position.legal, self._rng)
        return index

    def frozen(self, seed: int, explores: bool) -> Controller:
        return Contender(self._actions, seed, copy.copy(self.predictor))
