"""Building the parts that learn, from their settings."""

import copy
import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from rl_dropout.errors import UserError, unknown
from rl_dropout.learning.averaging import Average
from rl_dropout.learning.bonuses.base import Bonus
from rl_dropout.learning.bonuses.constant import ConstantBonus
from rl_dropout.learning.bonuses.count import CountBonus
from rl_dropout.learning.bonuses.noveld import NoveldBonus
from rl_dropout.learning.bonuses.rnd import RndBonus
from rl_dropout.learning.exploration_values import GraphValues, NetworkValues
from rl_dropout.learning.explorer import Constants, Explorer, explorers_spec
from rl_dropout.learning.graph import Graph
from rl_dropout.learning.history import HistoryReplay
from rl_dropout.learning.learners.compiled import CompiledLearner
from rl_dropout.learning.learners.linear import LinearLearner, LinearTrainer
from rl_dropout.learning.learners.protocol import Learner
from rl_dropout.learning.learners.reference import TorchLearner
from rl_dropout.learning.loops import Loops
from rl_dropout.learning.models.base import QModel, Spec
from rl_dropout.learning.models.contract import check_model
from rl_dropout.learning.models.dropout import dropout_model, plain_model
from rl_dropout.learning.models.ensemble import ensemble_model
from rl_dropout.learning.models.linear import LinearModel, NeuralLinearModel
from rl_dropout.learning.models.noisy import NoisyMlp
from rl_dropout.learning.models.pool import pool_model
from rl_dropout.learning.q_function import QFunction
from rl_dropout.learning.replay import Replay
from rl_dropout.learning.scales import Scales
from rl_dropout.learning.settings import Model
from rl_dropout.learning.trainer import Trainer
from rl_dropout.learning.types import Problem, Stream, Transition
from rl_dropout.resources import free_memory
from rl_dropout.uncertainty.sampling import seeded

LONGEST_HORIZON = 100  # Steps.
_CPU = torch.device("cpu")
_LAYERS = {"hidden", "input_weight_std", "layer_norm"}
_MASKS, _MEMBERS = {"dropout", "dropout_layers"}, {"members", "prior_scale"}
_POOL = _MASKS | _MEMBERS | {"train_all_members"}
# By name: what builds it, the [model] settings that it reads, and those with the user's network.
_Q_MODELS: dict[str, tuple[Callable[[Spec], QModel], set[str], set[str]]] = {
    "plain": (plain_model, _LAYERS, set()),
    "dropout": (dropout_model, _LAYERS | _MASKS | {"noise", "sample_targets"}, {"sample_targets"}),
    "noisy": (NoisyMlp, _LAYERS | {"noisy_sigma", "noisy_per_row"}, set()),
    "ensemble": (ensemble_model, _LAYERS | _MEMBERS, _MEMBERS),
    "pool": (pool_model, _LAYERS | _POOL, _POOL),
    "linear": (LinearModel, {"prior_scale"}, set()),
    "neural-linear": (NeuralLinearModel, _LAYERS | {"prior_scale"}, set()),
}
BONUSES = {"count": CountBonus, "rnd": RndBonus, "noveld": NoveldBonus, "constant": ConstantBonus}


def model_settings_ignored(kind: Any, model: Model) -> set[str]:
    if not isinstance(kind, str) or kind not in _Q_MODELS:  # The user's own may read anything.
        return set()
    _, read, read_with_network = _Q_MODELS[kind]
    optional = {name for _, names, _ in _Q_MODELS.values() for name in names}
    return optional - (read_with_network if model.network else read)


def _made(
    setting: str, source: Any, base: type, spec: Spec, stream: Stream, /, **arguments: Any
) -> Any:
    """An object of a class, such as a user's, whose constructor takes the spec."""
    name = getattr(source, "__name__", type(source).__name__)
    expected = f"{setting} must be a subclass of rl_dropout.{base.__name__}"
    is_other_class = isinstance(source, type) and not issubclass(source, base)
    if is_other_class or isinstance(source, base) or not callable(source):
        raise UserError(f"{expected} (the class itself), which {name} is not.")
    try:
        with seeded(stream.key(spec.seed), _CPU):
            part = source(spec, **arguments)
    except (TypeError, AttributeError) as error:
        raise UserError(
            f"Cannot make {name}: {error}. Its __init__(self, spec) must start with "
            "super().__init__(spec)."
        ) from error
    if not isinstance(part, base):
        raise UserError(f"{expected}, but {name} made {part!r}.")
    vars(part).setdefault("spec", spec)
    return part


def make_model(kind: Any, spec: Spec) -> QModel:
    """`kind` is the name of a built-in Q-model, or a class."""
    if isinstance(kind, str) and kind not in _Q_MODELS:
        raise unknown("q_model", kind, _Q_MODELS)
    _require_room(spec, spec.model.members if kind == "ensemble" else 1)
    builder = _Q_MODELS[kind][0] if isinstance(kind, str) else kind
    model: QModel = _made("q_model", builder, QModel, spec, Stream.WEIGHTS)
    if not isinstance(kind, str):
        check_model(model)
    return model


def model_bytes(spec: Spec, members: int) -> int:
    """Roughly: the weights with their gradients, moments and copies, and a batch's passes."""
    sizes = [spec.input_shape[0], *spec.model.hidden, spec.n_actions]
    weights = sum(a * b for a, b in itertools.pairwise(sizes))
    return 4 * members * (10 * weights + 6 * spec.learning.batch_size * sum(sizes))


def _require_room(spec: Spec, members: int) -> None:
    if (needed := model_bytes(spec, members)) > free_memory():
        raise UserError(
            f"This model and its batch need about {needed / 1e9:,.1f} GB, which does not fit in "
            "memory. Reduce hidden, batch_size or members."
        )


def make_learner(model: QModel, device: torch.device, backend: str) -> Learner:
    if isinstance(model, LinearModel):
        inner = make_learner(model.trained, device, backend) if model.trained else None
        return LinearLearner(model, inner)
    can_compile = device.type == "cpu" and not model.spec.has_pictures and backend != "torch"
    if can_compile and (network := model.as_compiled()):
        return CompiledLearner(model, network)
    if backend == "compiled":
        raise UserError(
            "The compiled backend covers the built-in Q-models with Bernoulli masks or shared "
            "noise, on the cpu, without images, and without a pool that trains a member at a "
            "time. Use --backend torch for this run."
        )
    return TorchLearner(model, device)


def make_q_function(learner: Learner, kind: str = "") -> QFunction:
    spec = learner.model.spec
    problem = Problem(spec.input_shape, spec.n_actions)
    pixels = np.zeros((spec.model.history, spec.input_shape[0] // spec.model.history), bool)
    for picture in spec.pictures:
        pixels[:, picture.place] = True
    # Only a prior as large as the returns can outweigh what exploring costs.
    has_prior = bool(learner.model.prior_parameters())
    horizon = 1 / max(1 - spec.learning.gamma, 1 / LONGEST_HORIZON) if has_prior else 0
    of_observations, of_rewards = spec.model.standardises, spec.learning.scale_rewards
    scales = Scales(problem, of_observations, of_rewards, pixels.ravel(), horizon)
    return QFunction(learner, scales, Average(learner, _twin), kind)


def _twin(learner: Learner) -> Learner:
    return make_learner(copy.deepcopy(learner.model), learner.device, learner.backend)


def make_replay(spec: Spec) -> Replay:
    problem, key = Problem(spec.input_shape, spec.n_actions), Stream.EVICTION.key(spec.seed)
    if spec.model.history > 1:
        return HistoryReplay(problem, spec.learning, key, spec.pictures, spec.model.history)
    return Replay(problem, spec.learning, key, spec.pictures)


def make_trainer(
    q: QFunction, bonus: Bonus | None = None, bonus_scale: float | None = None
) -> Trainer:
    is_linear = isinstance(q.learner, LinearLearner)
    if is_linear and bonus is not None and bonus_scale is not None:
        raise UserError("A linear policy's posterior is of rewards alone, so it adds no bonus.")
    kind = LinearTrainer if is_linear else Trainer
    return kind(q, make_replay(q.learner.model.spec), bonus, bonus_scale)


def make_members(kind: Any, task: Learner, backend: str) -> Learner:
    """Whose disagreement drives an explorer. A pool needs width for its masks."""
    if kind in ("plain", "linear", "neural-linear"):
        raise UserError(
            f"An explorer needs a bonus, or a network with members or noise, not a {kind} model."
        )
    hidden = (64, 128 if kind == "pool" else 64)
    spec = explorers_spec(task.model.spec, Stream.MEMBERS, hidden=hidden, input_weight_std=0.05)
    return make_learner(make_model(kind, spec), task.device, backend)


def make_explorer(
    trainer: Trainer, backend: str, may_plan: bool, arguments: dict[str, Any]
) -> Explorer:
    try:
        constants = Constants(**arguments)
    except (TypeError, ValueError) as error:
        raise UserError(f"explorer_kwargs is {arguments}, but {error}.") from error
    task = trainer.learner
    spec = explorers_spec(task.model.spec, Stream.EXPLORER, hidden=(64, 64), input_weight_std=0.0)
    learner = make_learner(make_model("plain", spec), task.device, backend)
    gamma, n_step, cells = constants.gamma, int(constants.n_step), trainer.cells
    counts = trainer.bonus if isinstance(trainer.bonus, CountBonus) else None
    by_network = NetworkValues(learner, trainer.scales, cells, counts, gamma, n_step)
    graph, loops = Graph(spec.n_actions, may_plan), Loops(cells, spec.n_actions, may_plan)
    by_graph = GraphValues(graph, cells, gamma)
    return Explorer(trainer, by_network, by_graph, graph, loops, constants)


def make_bonus(source: Any, arguments: dict[str, Any], spec: Spec) -> Bonus:
    bonus: Bonus = _made("bonus", source, Bonus, spec, Stream.BONUS, **arguments)
    if type(bonus).rewards is Bonus.rewards and type(bonus).rewards_of is Bonus.rewards_of:
        raise UserError(
            f"{type(bonus).__name__} needs a method "
            "rewards(self, observations, actions, next_observations)."
        )
    return bonus


def warm_up(learner: Learner) -> None:
    """Compile and load the kernels on scratch copies."""
    model = copy.deepcopy(learner.model)
    learning = dataclasses.replace(
        model.spec.learning, replay_size=1, learning_starts=0, update_every=1, block_steps=1
    )
    model.spec = dataclasses.replace(model.spec, learning=learning)
    q = make_q_function(make_learner(model, learner.device, learner.backend))
    shape = model.spec.input_shape
    blank = np.full(shape, 0.5, np.uint8 if len(shape) > 1 else np.float32)
    make_trainer(q).observe(Transition(blank, 0, 0.0, blank, False, False, {}))
    q.values(blank, 0, 1)
