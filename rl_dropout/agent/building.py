"""Building an agent's encoder and controller, from a config or from a saved file.

Any part may be the user's own.
"""

import dataclasses
import logging
from collections.abc import Container
from typing import Any

from rl_dropout.agent.action_spaces import Description, is_one_choice
from rl_dropout.agent.actions import Unlisted
from rl_dropout.agent.contender import Contender
from rl_dropout.agent.controller import Controller
from rl_dropout.agent.dqn import Dqn, DqnWithoutCode
from rl_dropout.agent.encoding import Encoder, require_same_spaces
from rl_dropout.agent.fixed import FixedDqn, OneAction, RandomPlay, Reference, Rule, SavedAgent
from rl_dropout.agent.predictor import predictor_of
from rl_dropout.config.policies import make_policy, q_model_of
from rl_dropout.config.tree import CODE_SETTINGS, RANDOM, Config
from rl_dropout.config.trust import refuse_imports
from rl_dropout.config.user_code import (
    checked_arguments,
    loaded,
    name_of,
    names_module,
    parameters_taken,
    recorded,
    require_present,
)
from rl_dropout.envs.task import BEST_ACTION, LOGGED
from rl_dropout.envs.tasks import task_named
from rl_dropout.errors import UserError
from rl_dropout.learning import build
from rl_dropout.learning.bonuses.base import Bonus
from rl_dropout.learning.bonuses.members import MembersBonus
from rl_dropout.learning.devices import place
from rl_dropout.learning.explorer import Constants, Explorer
from rl_dropout.learning.models.base import Spec
from rl_dropout.learning.policy_runner import PolicyRunner
from rl_dropout.learning.q_function import QFunction, QWithMembers
from rl_dropout.learning.settings import Q_MODEL_NAMES, Model
from rl_dropout.learning.trainer import Trainer
from rl_dropout.learning.types import Picture, Problem
from rl_dropout.storage import checkpoint
from rl_dropout.storage.run_folder import agent_file
from rl_dropout.tables.learned_rows import LearnedRows

Parts = tuple[Encoder, Controller]
Saved = dict[str, Any]
_NO_PATHS = ("", RANDOM, LOGGED, BEST_ACTION)

logger = logging.getLogger(__name__)


def new_parts(config: Config, spaces: Description, seed: int | None = None) -> Parts:
    seed = config.seed if seed is None else seed
    if config.has_own_learner:
        return _contenders_parts(config, spaces, seed)
    if config.is_dqn:
        encoder = Encoder(spaces, config.model, config.exploration.action_masks)
        for notice in encoder.notices:
            logger.warning(notice)
        if config.model.action_bins and not encoder.actions.grid:
            logger.warning("--action-bins has no effect, as these actions are discrete.")
        q = _with_any_members(config, _q_function(config, encoder, task_model_of(config)))
        runner = runner_for(config, q, seed, config.exploration.burn_in)
        return encoder, Dqn(q, seed, runner, *_learning_parts(config, q), config)
    fixed = loaded("fixed", with_saved_agent(config).fixed)
    if isinstance(fixed, SavedAgent):
        require_same_spaces(fixed.name, fixed.content["spaces"], spaces)
        encoder, q = _saved_network(fixed.content, fixed.config, CODE_SETTINGS)
        return encoder, FixedDqn(q, seed, fixed)
    model = Model(memory=False, pictures="channels-first", action_bins=config.model.action_bins)
    encoder = Encoder(spaces, model, config.exploration.action_masks)
    if callable(fixed):
        return encoder, Rule(fixed, encoder.actions)
    if isinstance(fixed, str) and fixed == RANDOM:
        return encoder, RandomPlay(encoder.actions, seed)
    if fixed in (LOGGED, BEST_ACTION):
        return encoder, Reference(encoder.actions)
    return encoder, OneAction(fixed, encoder.actions)


def _contenders_parts(config: Config, spaces: Description, seed: int) -> Parts:
    model, obeys_masks = (
        Model(memory=False, pictures="channels-first"),
        config.exploration.action_masks,
    )
    if is_one_choice(spaces["actions"]):
        encoder = Encoder(spaces, model, obeys_masks)
    else:
        encoder = Encoder(spaces | {"actions": Unlisted().space}, model, obeys_masks)
        encoder.actions = Unlisted()
    return encoder, Contender(encoder.actions, seed)


def with_saved_agent(config: Config) -> Config:
    """With any agent that `fixed` names read now, so that workers need no file."""
    source = config.fixed
    require_present("fixed", source)
    is_path = isinstance(source, str) and source not in _NO_PATHS and not names_module(source)
    if is_path and task_named(config.env).names_actions and not _is_an_agent(source):
        return config
    if predictor := predictor_of(source):
        return config.replace(fixed=predictor)
    if hasattr(source, "acting_state"):  # An Agent.
        own, content = source.config, source.acting_state()
    elif is_path or (hasattr(source, "__fspath__") and not isinstance(source, SavedAgent)):
        content = checkpoint.read(agent_file(source))
        own = getattr(source, "config", None) or Config().replace(**content["config"])
        if not hasattr(source, "config") and content.get("q_model"):
            _require_no_code(own, content, source)
    else:
        return config
    if own.is_fixed:
        raise UserError(f"{config.name} is itself fixed. Give what it played by: {own.name}.")
    kept = ("config", "spaces", "normalisation", "q_model", "weights", "scales")
    own = own.replace(device="cpu", backend="auto", env="", env_kwargs={}, evaluation_env_kwargs={})
    acting, learned = {name: content[name] for name in kept}, LearnedRows.of(content)
    return config.replace(fixed=SavedAgent(recorded(source), own, acting, learned))


def _is_an_agent(source: str) -> bool:
    try:
        return bool(agent_file(source))
    except UserError:
        return False


def _require_no_code(config: Config, saved: Saved, source: Any) -> None:
    if config.model.network or saved["q_model"] not in Q_MODEL_NAMES:
        raise UserError(
            f"{source} has a network of its own, which is not in the file. Load it with "
            "rl_dropout.load_agent, and give that agent as fixed."
        )


def saved_parts(saved: Saved, config: Config, allowed: Container[str], seed: int) -> Parts:
    """Of the modules that the config names, only those of the `allowed` settings are imported."""
    if content := saved.get("fixed_agent"):
        own = Config().replace(**content["config"]).replace(device=config.device, backend="auto")
        given = [name for name in ("policy", "network", "q_model") if name in allowed]
        theirs = {n: config.flat()[n] for n in given if config.flat()[n] != Config().flat()[n]}
        encoder, q = _saved_network(content, own.replace(**theirs), allowed)
        return encoder, FixedDqn(q, seed, SavedAgent(config.name, own, content))
    if config.is_fixed:
        refuse_imports(config, allowed, among=["fixed"])
        return new_parts(config, saved["spaces"], seed)
    (encoder, q), runner = _saved_network(saved, config, allowed), None
    try:
        refuse_imports(config, allowed, among=["policy"])
        q = _with_any_members(config, q)
        q.load_state_dict(saved)
        runner = runner_for(config, q, seed, burn_in=0)
        runner.load_acting_state(saved)
        refuse_imports(config, allowed, among=["bonus"])
        trainer, explorer = _learning_parts(config, q)
    except UserError as error:
        return encoder, DqnWithoutCode(q, seed, runner, str(error))
    if "training" in saved:
        trainer.load_state_dict(saved["training"]["agent"])
    else:
        trainer.began_trained = saved["step"] > config.learning.learning_starts
    return encoder, Dqn(q, seed, runner, trainer, explorer, config)


def _saved_network(
    saved: Saved, config: Config, allowed: Container[str]
) -> tuple[Encoder, QFunction]:
    refuse_imports(config, allowed, among=["network", "q_model"])
    q_model = saved["q_model"]
    if q_model not in Q_MODEL_NAMES:  # A built-in one needs no code, even if their policy chose it.
        if config.model.q_model == "auto":
            refuse_imports(config, allowed, among=["policy"])
        q_model = q_model_of(config)
    encoder = Encoder(saved["spaces"], config.model, config.exploration.action_masks)
    encoder.carry(saved)
    q = _q_function(config, encoder, q_model, saved["weights"])
    q.load_state_dict(saved)
    return encoder, q


def spec_of(config: Config, problem: Problem, pictures: tuple[Picture, ...] = ()) -> Spec:
    model = dataclasses.replace(config.model, network=loaded("network", config.model.network))
    return Spec(*problem, model, config.learning, config.seed, pictures)


def task_model_of(config: Config) -> Any:
    """The Q-model that learns from rewards, and gives the greedy policy."""
    return "plain" if config.exploration.explores_by_members else q_model_of(config)


def _q_function(
    config: Config, encoder: Encoder, q_model: Any, weights: Saved | None = None
) -> QFunction:
    spec = spec_of(config, encoder.problem, encoder.pictures)
    model = build.make_model(loaded("q_model", q_model), spec)
    if weights is not None:
        model.load_state_dict(weights)
    learner = build.make_learner(model, place(model, config.device, config.backend), config.backend)
    return build.make_q_function(learner, recorded(q_model))


def _with_any_members(config: Config, q: QFunction) -> QFunction:
    if not config.exploration.explores_by_members:
        return q
    kind = loaded("q_model", q_model_of(config))
    return QWithMembers(q, build.make_members(kind, q.learner, config.backend))


def runner_for(config: Config, q: QFunction, seed: int, burn_in: int) -> PolicyRunner:
    policy = make_policy(config)
    samples = isinstance(policy.q_model, str) and policy.q_model != "plain"
    if samples and not q.is_stochastic:
        raise UserError(
            f"{type(policy).__name__} samples Q-values, but this network has no active noise. "
            "Set dropout above 0, or use the greedy policy."
        )
    return PolicyRunner(policy, q, seed, burn_in)


def _learning_parts(config: Config, q: QFunction) -> tuple[Trainer, Explorer | None]:
    bonus = bonus_for(config, q.learner.model.spec)
    if not config.exploration.explorer:
        return build.make_trainer(q, bonus, config.exploration.bonus_scale), None
    trainer = build.make_trainer(q, bonus or MembersBonus(q.sampled, q.scales))
    names = parameters_taken(Constants)
    given = checked_arguments("explorer_kwargs", config.explorer_kwargs, "the explorer", names)
    return trainer, build.make_explorer(trainer, config.backend, config.exploration.plan, given)


def bonus_for(config: Config, spec: Spec) -> Bonus | None:
    setting, given = config.exploration.bonus, config.bonus_kwargs
    if setting == "none":
        return None
    source = loaded("bonus", setting)
    source = build.BONUSES[source] if isinstance(source, str) else source
    after_spec = parameters_taken(source, given)[1:]
    arguments = checked_arguments("bonus_kwargs", given, name_of(setting), after_spec)
    return build.make_bonus(source, arguments, spec)
