"""Building an agent's parts from its settings."""

import copy
import dataclasses
import itertools
from typing import Any

import psutil
import torch
from torch import nn

from rl_dropout.agents.agent import Agent, Stream
from rl_dropout.agents.layers import initialised, layer_plan, make_torso
from rl_dropout.agents.learners.compiled import CompiledLearner
from rl_dropout.agents.learners.protocol import Learner
from rl_dropout.agents.learners.reference import TorchLearner
from rl_dropout.agents.models import (
    DropoutMlp,
    Ensemble,
    MaskPool,
    NoisyMlp,
    QModel,
    SampledNetwork,
)
from rl_dropout.agents.policies import Policy
from rl_dropout.agents.replay import Problem, Replay, Transition
from rl_dropout.agents.settings import Learning, Model
from rl_dropout.errors import UserError, unknown
from rl_dropout.kernels.draws import MEAN
from rl_dropout.uncertainty.layers import ConcreteDropout, DropConnect, GaussianDropout
from rl_dropout.uncertainty.sampling import require_noise

_LAYERS = {"hidden", "input_weight_std"}
_MASKS = {"dropout", "dropout_layers"}
_Q_MODELS = {  # With the settings that each reads.
    "plain": _LAYERS,
    "dropout": _LAYERS | _MASKS | {"noise", "sample_targets"},
    "noisy": _LAYERS | {"noisy_sigma"},
    "ensemble": _LAYERS | {"members", "prior_scale"},
    "pool": _LAYERS | _MASKS | {"members", "prior_scale"},
}


@dataclasses.dataclass(frozen=True)
class Design:
    """The settings that an agent is built from, with any network of the user's loaded."""

    model: Model
    learning: Learning
    seed: int
    device: str
    backend: str


def q_model_kind(policy: Policy, model: Model) -> str:
    kind = policy.q_model if model.q_model == "auto" else model.q_model
    if kind not in _Q_MODELS:
        raise unknown("q_model", kind, _Q_MODELS)
    return kind


def model_settings_ignored(kind: str, model: Model) -> set[str]:
    read = _Q_MODELS[kind] & {"sample_targets"} if model.network else _Q_MODELS[kind]
    return set().union(*_Q_MODELS.values()) - read


def make_model(design: Design, kind: str, problem: Problem) -> QModel:
    model, (shape, actions) = design.model, problem
    if model.network and kind not in ("plain", "dropout"):
        raise UserError(f"The {kind} model builds its own layers, so it cannot use your network.")
    if model.noise != "bernoulli" and kind == "pool":
        raise UserError(f"A pool holds Bernoulli masks, so its noise cannot be {model.noise!r}.")
    _require_room_for_weights(design, kind, problem)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(Stream.WEIGHTS.key(design.seed))
        if model.network:
            return _users_model(design, kind, problem)
        if kind == "noisy":
            return NoisyMlp(shape, actions, model)
        if kind == "ensemble":
            return Ensemble(shape, actions, model)
        if kind == "pool":
            return MaskPool(shape, actions, model, Stream.POOL.key(design.seed))
        if kind == "plain":
            return DropoutMlp(shape, actions, dataclasses.replace(model, dropout=0))
        if model.noise == "bernoulli" or not model.dropout:
            return DropoutMlp(shape, actions, model)
        return SampledNetwork(_noise_layers(design, problem), model, is_stochastic=True)


def _require_room_for_weights(design: Design, kind: str, problem: Problem) -> None:
    sizes = [problem.input_shape[0], *design.model.hidden, problem.n_actions]
    weights = sum(a * b for a, b in itertools.pairwise(sizes))
    weights *= design.model.members if kind == "ensemble" else 1
    if weights * 4 * 10 > psutil.virtual_memory().available:  # Gradients, moments and copies.
        raise UserError(f"A model of {weights:,} weights does not fit in memory. Reduce hidden.")


def _noise_layers(design: Design, problem: Problem) -> nn.Module:
    """The usual network, with another of `uncertainty`'s noise layers in place of dropout."""
    model = design.model
    torso, features = make_torso(problem.input_shape)
    layers = [torso]
    for index, (fan_in, fan_out, *start) in enumerate(
        layer_plan(features, problem.n_actions, model)
    ):
        noise = model.noise if index - 1 in model.layers_with_dropout else None
        linear = nn.Linear(fan_in, fan_out)
        if noise == "dropconnect":
            linear = DropConnect(fan_in, fan_out, model.dropout)
        layer: nn.Module = initialised(linear, *start)
        if noise == "gaussian":
            layer = nn.Sequential(GaussianDropout(model.dropout), linear)
        if noise == "concrete":  # The data set is the replay; weight_decay does the rest.
            layer = ConcreteDropout(linear, model.dropout, 0, 1 / design.learning.replay_size)
        layers += [layer, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def _users_model(design: Design, kind: str, problem: Problem) -> QModel:
    source: Any = design.model.network
    try:
        network = source if isinstance(source, nn.Module) else source(*problem)
    except TypeError as error:
        raise UserError(
            f"The network must be built from (input_shape, n_actions): {error}"
        ) from error
    if not isinstance(network, nn.Module):
        raise UserError(f"The network function returned {network!r}, which is not a torch module.")
    model = SampledNetwork(network, design.model, is_stochastic=kind == "dropout").cpu()
    probe = torch.ones(2, *problem.input_shape)
    contract = f"map [rows, {str(list(problem.input_shape))[1:]} to [rows, {problem.n_actions}]"
    try:
        with torch.no_grad():
            values = model(probe, MEAN)
    except RuntimeError as error:
        raise UserError(f"Your network must {contract}, but it failed: {error}") from error
    if (shape := getattr(values, "shape", type(values))) != (2, problem.n_actions):
        raise UserError(f"Your network must {contract}, but 2 rows gave {shape}.")
    if model.is_stochastic:
        require_noise(model.network, probe)
    return model


def choose_device(design: Design) -> torch.device:
    if design.device == "auto":
        wants_gpu = design.backend != "compiled" and torch.cuda.is_available()
        return torch.device("cuda" if wants_gpu else "cpu")
    if not torch.get_device_module(design.device).is_available():
        raise UserError(
            f"The device {design.device} was asked for, but torch {torch.__version__} finds none "
            "on this machine. Use --device cpu."
        )
    return torch.device(design.device)


def make_learner(design: Design, model: QModel, problem: Problem) -> Learner:
    device = choose_device(design)
    can_compile = device.type == "cpu" and CompiledLearner.supports(model, problem)
    if design.backend == "compiled" and not can_compile:
        raise UserError(
            "The compiled backend covers plain and Bernoulli-dropout MLPs on the cpu. "
            "Use --backend torch for this run."
        )
    if can_compile and design.backend != "torch":
        return CompiledLearner(model, problem, design.learning)
    return TorchLearner(model, design.learning, device)


def make_agent(design: Design, policy: Policy, problem: Problem) -> Agent:
    model = make_model(design, q_model_kind(policy, design.model), problem)
    if policy.q_model != "plain" and not model.is_stochastic:
        raise UserError(
            f"{type(policy).__name__} samples Q-values, but this network has no active noise. "
            "Set dropout above 0, or use the greedy policy."
        )
    learner = make_learner(design, model, problem)
    replay = Replay(problem, design.learning, Stream.EVICTION.key(design.seed), learner.device)
    return Agent(policy, learner, replay, design.learning, problem.n_actions, design.seed)


def warm_up(design: Design, agent: Agent, problem: Problem) -> None:
    """Compile and load everything on a scratch copy, so that no step of the run is slow."""
    learner = make_learner(design, copy.deepcopy(agent.learner.model), problem)
    replay = Replay(problem, dataclasses.replace(design.learning, replay_size=1), 0, learner.device)
    blank = torch.zeros(problem.input_shape, dtype=problem.dtype).numpy()
    replay.add(Transition(blank, 0, 0.0, blank, False, False, {}))
    learner.update(replay, 0)
    learner.values(blank, 0, 1)
