"""Refusing a wrapper of the user's that keeps running statistics of the observations.

They would start again wherever the agent is scored or served, and so give it other inputs.
"""

import contextlib
import copy
import itertools
from typing import Any, NamedTuple

from gymnasium.utils.env_checker import data_equivalence

from rl_dropout.agent.agent import Agent
from rl_dropout.agent.building import new_parts
from rl_dropout.agent.encoding import describe
from rl_dropout.config.tree import RANDOM, Config
from rl_dropout.envs.task import Env, wrappers_of
from rl_dropout.envs.tasks import task_of
from rl_dropout.errors import UserError
from rl_dropout.training.environments import keeps_statistics
from rl_dropout.training.evaluation import PROBE_STEPS, second_env
from rl_dropout.training.generators import Generators
from rl_dropout.training.loop import play
from rl_dropout.training.worlds import GymWorld


class _Seen(NamedTuple):
    inside: list[Any]  # The observations of the environment itself,
    outside: list[Any]  # and what its wrappers made of them.


def require_no_own_statistics(config: Config, first: Env) -> None:
    """It is so if one episode, played again, looks the same inside and different outside."""
    own = [
        type(layer).__name__
        for layer in wrappers_of(first)[:-1]
        if not type(layer).__module__.startswith(("gymnasium.", "rl_dropout."))
    ]
    is_scored = config.monitoring.evaluation_steps and not config.is_fixed
    if not (own and is_scored) or keeps_statistics(first) or task_of(first).rows:
        return
    with second_env(config, first) as env:
        new, used = _probe(config, env), _probe(config, env)
    if not _same(new.inside, used.inside) or _same(new.outside, used.outside):
        return
    with second_env(config, first) as env:
        if not _same(new.outside, _probe(config, env).outside):  # Its noise has no seed.
            return
    raise UserError(
        f"A wrapper ({', '.join(own)}) changes the observations by what it saw in earlier "
        "episodes, as running statistics do. Those would start again in evaluation, and spoil the "
        "score. Remove it, as the agent scales its own inputs, or use Gymnasium's "
        "NormalizeObservation. Any other state should start anew when reset is given a seed."
    )


def _probe(config: Config, env: Env) -> _Seen:
    seen, inner = _Seen([], []), env.unwrapped
    step = inner.step

    def watched(action: Any) -> Any:
        outcome = step(action)
        seen.inside.append(copy.deepcopy(outcome[0]))
        return outcome

    random = config.replace(fixed=RANDOM, learner="")
    spaces = describe(env.observation_space, env.action_space)
    vars(inner)["step"] = watched
    # If random play cannot take these actions, nothing is seen, and nothing is refused.
    with contextlib.suppress(UserError), Generators(env).seeded(config.seed):
        agent = Agent.from_parts(random, *new_parts(random, spaces), config.seed)
        world = GymWorld(task_of(env), config.seed, config.exploration.action_masks)
        for [transition] in itertools.islice(play(world, [agent]), PROBE_STEPS):
            seen.outside.append(transition.next_observation)
    del vars(inner)["step"]
    return seen


def _same(first: list[Any], second: list[Any]) -> bool:
    return data_equivalence(tuple(first), tuple(second), exact=True)
