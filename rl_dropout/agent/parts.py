"""Building an agent's parts from its config, where any of them may be the user's own."""

import dataclasses
from typing import Any

from rl_dropout.agent.encoding import Encoder
from rl_dropout.config.tree import Config
from rl_dropout.config.user_code import (
    checked_arguments,
    loaded,
    make_policy,
    name_of,
    parameters_taken,
    q_model_of,
)
from rl_dropout.errors import UserError
from rl_dropout.learning import build
from rl_dropout.learning.bonuses.base import Bonus
from rl_dropout.learning.devices import place
from rl_dropout.learning.explorer import HopefulQ, TurnTaker, explorers_spec
from rl_dropout.learning.models.base import Spec
from rl_dropout.learning.policy_runner import PolicyRunner
from rl_dropout.learning.q_function import QFunction
from rl_dropout.learning.trainer import Trainer
from rl_dropout.learning.types import Picture, Problem


def spec_of(config: Config, problem: Problem, pictures: tuple[Picture, ...] = ()) -> Spec:
    model = dataclasses.replace(config.model, network=loaded("network", config.model.network))
    return Spec(*problem, model, config.learning, config.seed, pictures)


def common_model_of(config: Config) -> Any:
    """The Q-model that learns from rewards, and gives the greedy policy."""
    return "plain" if config.exploration.explorer else q_model_of(config)


def q_function_for(
    config: Config, encoder: Encoder, q_model: Any, weights: dict[str, Any] | None = None
) -> QFunction:
    spec = spec_of(config, encoder.problem, encoder.pictures)
    model = build.make_model(loaded("q_model", q_model), spec)
    if weights is not None:
        model.load_state_dict(weights)
    device = place(model, config.device, config.backend).device
    return build.make_q_function(build.make_learner(model, device, config.backend))


def with_any_explorer(config: Config, q: QFunction) -> QFunction:
    if not config.exploration.explorer:
        return q
    kind = loaded("q_model", q_model_of(config))
    if kind in ("plain", "linear", "neural-linear"):
        raise UserError(f"An explorer needs a network with members or noise, not a {kind} model.")
    model = build.make_model(kind, explorers_spec(q.learner.model.spec, kind))
    return HopefulQ(q, build.make_learner(model, q.learner.device, config.backend))


def runner_for(config: Config, q: QFunction, seed: int, burn_in: int) -> PolicyRunner:
    policy = make_policy(config)
    samples = isinstance(policy.q_model, str) and policy.q_model != "plain"
    if samples and not q.is_stochastic:
        raise UserError(
            f"{type(policy).__name__} samples Q-values, but this network has no active noise. "
            "Set dropout above 0, or use the greedy policy."
        )
    if isinstance(q, HopefulQ):
        return TurnTaker(policy, q, seed, burn_in)
    return PolicyRunner(policy, q, seed, burn_in)


def trainer_for(config: Config, q: QFunction) -> Trainer:
    bonus = bonus_for(config, q.learner.model.spec)
    return build.make_trainer(q, bonus, config.exploration.bonus_scale)


def bonus_for(config: Config, spec: Spec) -> Bonus | None:
    setting, given = config.exploration.bonus, config.bonus_kwargs
    if setting == "none":
        return None
    source = loaded("bonus", setting)
    source = build.BONUSES[source] if isinstance(source, str) else source
    after_spec = parameters_taken(source, given)[1:]
    arguments = checked_arguments("bonus_kwargs", given, name_of(setting), after_spec)
    return build.make_bonus(source, arguments, spec)
