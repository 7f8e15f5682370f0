"""An agent's settings. The defaults are those of the 2015 experiment."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, cast

from rl_dropout.errors import UserError, unknown
from rl_dropout.settings import Settings, setting

MAX_LAYERS = 16
Q_MODEL_NAMES = ("plain", "dropout", "noisy", "ensemble", "pool", "linear", "neural-linear")
BONUS_NAMES = ("none", "count", "rnd", "noveld", "constant")


def _require_part(setting: str, value: Any, names: tuple[str, ...]) -> None:
    """A built-in name, module:Class, or a Python object, which a saved run has by name."""
    is_name = isinstance(value, str) and ":" not in value and not value.startswith("<")
    if is_name and value not in names:
        raise unknown(setting, value, names)


@dataclass(frozen=True)
class Exploration(Settings):
    """How actions are chosen."""

    burn_in: int = setting(3000, "steps of uniformly random actions, for every policy", at_least=0)
    epsilon_start: float = setting(1.0, "epsilon when the burn-in ends", at_least=0, at_most=1)
    epsilon_end: float = setting(0.05, "the floor of epsilon", at_least=0, at_most=1)
    epsilon_decay_steps: int = setting(
        197_000,
        "steps in which epsilon would fall to zero without its floor; -1 follows what is seen",
        at_least=-1,
    )
    temperature_start: float = setting(1.0, "boltzmann's first temperature", above=0)
    temperature_end: float = setting(0.02, "boltzmann's last temperature", above=0)
    temperature_decay_steps: int = setting(
        20_000, "steps in which the temperature falls, geometrically", at_least=0
    )
    passes: int = setting(1, "stochastic passes that thompson averages", at_least=1, at_most=10_000)
    hold_mask: bool = setting(False, "thompson keeps its masks for an episode")
    hold_steps: int = setting(
        1000, "a held mask or member is also redrawn after this many steps", at_least=1
    )
    redraw_in_loops: bool = setting(
        False, "held masks or members are also redrawn when an observation comes round again"
    )
    acting_members: int = setting(
        1, "held members, of which the highest value counts", at_least=1, at_most=10_000
    )
    explorer: bool = setting(
        False,
        "the bonus, or else the Q-model's members, drive an explorer that plays some episodes",
    )
    plan: bool = setting(True, "the explorer may steer by a table of the states that it has seen")
    ucb_beta: float = setting(1.0, "standard deviations that ucb adds to the mean", at_least=0)
    ucb_passes: int = setting(8, "stochastic passes that ucb takes", at_least=2, at_most=10_000)
    bonus: Any = setting("none", f"intrinsic reward: {', '.join(BONUS_NAMES)}, or module:Class")
    bonus_scale: float = setting(
        0.1, "its weight without an explorer, beside the reward as it is scaled", at_least=0
    )
    action_masks: bool = setting(True, "take only the actions that the environment calls legal")

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_part("bonus", self.bonus, BONUS_NAMES)

    @property
    def explores_by_members(self) -> bool:
        return self.explorer and self.bonus == "none"


@dataclass(frozen=True)
class Model(Settings):
    """The distribution over Q-functions."""

    q_model: Any = setting(
        "auto", f"{', '.join(Q_MODEL_NAMES)}, or module:Class; auto takes the policy's own"
    )
    network: Any = setting(
        "", "module:function that builds your own network from (input_shape, n_actions)"
    )
    hidden: tuple[int, ...] = setting(
        (50, 50), "sizes of the hidden layers", at_least=1, at_most=8192
    )
    input_weight_std: float = setting(
        0.0, "deviation of the first layer's initial weights; 0 is 1 / sqrt(inputs)", at_least=0
    )
    layer_norm: bool = setting(False, "LayerNorm before each ReLU")
    dropout: float = setting(0.2, "probability of dropping a unit", at_least=0, below=1)
    dropout_layers: Literal["first", "last", "all"] = setting(
        "first", "the hidden layers that dropout follows"
    )
    noise: Literal["bernoulli", "gaussian", "dropconnect", "concrete"] = setting(
        "bernoulli", "the dropout model's kind of noise"
    )
    sample_targets: bool = setting(
        True, "the dropout model's TD target is a stochastic pass, and not the mean"
    )
    noisy_sigma: float = setting(0.5, "initial weight noise of the noisy model", above=0)
    noisy_per_row: bool = setting(
        True, "the noisy model draws noise for each row of a batch, which is not compiled"
    )
    members: int = setting(
        16, "networks in an ensemble, or masks in a pool", at_least=2, at_most=256
    )
    train_all_members: bool = setting(
        False, "each transition trains a whole pool, if only its last hidden layer is masked"
    )
    prior_scale: float = setting(
        1.0,
        "weight of an ensemble's or a pool's frozen prior; a linear head's prior deviation",
        at_least=0,
    )
    scale_observations: bool = setting(False, "bring each feature to a size near 1")
    scale_from: Literal["bounds", "data"] = setting(
        "bounds", "divide by a declared bound below 1 or above 32, or standardise by what is seen"
    )
    preprocess: bool = setting(True, "apply the usual preprocessing of a known suite")
    pictures: Literal["auto", "channels-first", "channels-last"] = setting(
        "auto", "which axis of a picture holds its channels"
    )
    action_bins: tuple[int, ...] = setting(
        (),
        "levels of all continuous dimensions of the actions, or of each; by default 5 for one "
        "dimension, and 3 for more",
        at_least=2,
        at_most=4096,
    )
    history: int = setting(
        1, "steps that the agent sees, with the actions and rewards between", at_least=1, at_most=64
    )
    memory: bool = setting(
        True, "without a history, add the previous observation and action to the input"
    )
    memory_action_scale: float = setting(27.0, "height of the remembered action's one-hot", above=0)

    def __post_init__(self) -> None:
        if isinstance(bins := cast(object, self.action_bins), Real):
            object.__setattr__(self, "action_bins", [bins])
        super().__post_init__()
        _require_part("q_model", self.q_model, ("auto", *Q_MODEL_NAMES))
        if not 1 <= len(self.hidden) <= MAX_LAYERS:
            raise UserError(f"hidden must list 1 to {MAX_LAYERS} sizes, not {len(self.hidden)}.")
        if not isinstance(self.network, str) and not callable(self.network):
            raise UserError(f"network must be module:function or a network, not {self.network!r}.")

    @property
    def standardises(self) -> bool:
        return self.scale_observations and self.scale_from == "data"

    @property
    def layers_with_dropout(self) -> range:
        return self.with_dropout(len(self.hidden))

    def with_dropout(self, hidden_layers: int) -> range:
        layers = range(hidden_layers)
        return {"first": layers[:1], "last": layers[-1:], "all": layers}[self.dropout_layers]


@dataclass(frozen=True)
class Learning(Settings):
    """The Q-learning update."""

    gamma: float = setting(0.7, "the discount", at_least=0, at_most=1)
    n_step: int = setting(1, "rewards summed before a target bootstraps", at_least=1, at_most=100)
    scale_rewards: bool = setting(False, "learn from rewards divided by their typical size")
    optimizer: Literal["sgd", "adam", "whitened-adam"] = setting(
        "sgd", "the optimiser; the last evens out each layer's gradient over its inputs"
    )
    learning_rate: float = setting(0.001, "the optimiser's step size", above=0)
    weight_decay: float = setting(
        0.01 / 64, "this times a weight joins its clipped gradient; biases are exempt", at_least=0
    )
    loss: Literal["squared", "huber"] = setting("squared", "the loss on the TD error")
    max_grad_norm: float = setting(0.0, "clip the gradient to this norm; 0 is off", at_least=0)
    batch_size: int = setting(
        64, "transitions in an update, drawn with replacement", at_least=1, at_most=65_536
    )
    replay_size: int = setting(30_000, "transitions that the replay holds", at_least=1)
    replay_eviction: Literal["random", "oldest"] = setting(
        "random", "which transition a full replay drops"
    )
    learning_starts: int = setting(1000, "steps before the first update", at_least=0)
    update_every: int = setting(1, "steps between rounds of updates", at_least=1)
    updates_per_round: int = setting(1, "updates in each round", at_least=1, at_most=10_000)
    block_steps: int = setting(
        1, "the most steps to take before their updates run, together", at_least=1, at_most=10_000
    )
    target_update_every: int = setting(
        0, "updates between copies to a target network; 0 is no target network", at_least=0
    )
    average_weights: bool = setting(False, "the greedy policy has a running average of the weights")
    double_q: bool = setting(False, "the online network picks the action that the target values")
