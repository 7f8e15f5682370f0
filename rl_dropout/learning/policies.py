"""The action rules. A policy is a whole preset: a rule, a Q-model and default settings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from rl_dropout.learning.attributes import restore_attributes, savable_attributes
from rl_dropout.learning.settings import Exploration
from rl_dropout.learning.tally import Loggable

if TYPE_CHECKING:  # Its module loads numba, which would slow --help.
    from rl_dropout.learning.types import Transition

Values = NDArray[np.floating[Any]]

HALVING_STEPS, HALVING_EPISODES = 1000, 50  # Of the automatic ε, whichever comes first.
_FIXED_MASKS = {"dropout": 0.8, "dropout_layers": "last", "train_all_members": True}
# Optimism about a far state must reach the start within a few episodes. So the targets move fast,
# and hold no later action, which may have been another member's.
_QUICK_LEARNER = {"n_step": 1, "update_every": 1, "block_steps": 1, "target_update_every": 4}
# What a built-in bonus needs where it is added to the reward. Beside scaled rewards it would be
# too small for the tiniest cost, and RND's would fade before it had led anywhere.
_SUMMED = _QUICK_LEARNER | {"scale_rewards": False}
SUMMED_BONUS_DEFAULTS: dict[str, dict[str, Any]] = {
    "count": _SUMMED,
    "rnd": _SUMMED | {"bonus_kwargs": {"memory": 100}},
    "noveld": _SUMMED | {"bonus_kwargs": {"memory": 100}},
}


class QView(Protocol):
    """The Q-values of the current observation. Nothing is computed until it is asked for.

    Values are in the environment's units. That of an illegal action is far below all others.
    """

    n_actions: int
    observation: NDArray[Any]  # Flattened, with discrete parts one-hot, and not standardised.

    @property
    def legal(self) -> NDArray[np.bool_]:
        """[actions]: which may be taken now."""

    @property
    def reward_scale(self) -> float:
        """The size of a typical reward, or with a prior of a return. It is 1 without scaling."""

    def mean(self) -> Values:
        """[actions], with the noise switched off or the members averaged."""

    def sample(self) -> Values:
        """[actions], from one fresh stochastic pass."""

    def samples(self, count: int) -> Values:
        """[count, actions], from fresh stochastic passes."""

    def members(self) -> Values:
        """[members, actions]: each member of an ensemble, or of a pool of masks, once."""

    def deviation(self) -> Values:
        """[actions]: the samples' standard deviation. It is exact for a linear model."""

    def held(self, count: int = 1) -> Values:
        """[actions], averaged over `count` draws that stay the same for the episode."""

    def held_samples(self, count: int) -> Values:
        """[count, actions], from those same draws."""


def best_action(values: Values, rng: np.random.Generator) -> int:
    """The index of the largest value, with ties broken at random."""
    listed: list[float] = values.tolist()  # For a handful of values, lists beat NumPy.
    best = max(listed)
    if listed.count(best) == 1:
        return listed.index(best)
    return int(rng.choice([action for action, value in enumerate(listed) if value == best]))


def random_action(legal: NDArray[np.bool_], rng: np.random.Generator) -> int:
    options = legal.nonzero()[0]
    return int(options[int(rng.random() * len(options))])


@dataclass
class SinceReward:
    """What has passed since the first reward that was not zero."""

    steps: int = 0
    episodes: int = 0


class Policy(Loggable):
    """Subclass this and write `act`. Take all randomness from `rng` and `q`, so runs repeat."""

    q_model: ClassVar[Any] = "dropout"  # A built-in name, or a subclass of QModel.
    defaults: ClassVar[Mapping[str, Any]] = {}  # Settings of its own, which the user's override.
    reads: ClassVar[tuple[str, ...]]  # The [exploration] settings that it uses, if it says.
    settings = Exploration()  # Replaced by the run's own,
    _since_reward = SinceReward()  # as is this.

    def act(self, q: QView, step: int, rng: np.random.Generator) -> int:
        """Choose an action from range(q.n_actions). `step` counts from 0; burn-in is handled."""
        raise NotImplementedError

    def start_episode(self) -> None:
        """Called before each episode's first action."""

    def observe(self, transition: "Transition") -> None:
        """Called after each step, also in the burn-in."""

    def schedule(self, step: int) -> dict[str, float]:
        """Values to log, such as epsilon. The names must not change during a run."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """What a resumed run must get back: by default, every attribute that can be saved."""
        return savable_attributes(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_attributes(self, state)


class Greedy(Policy):
    q_model = "plain"
    reads = ()

    def act(self, q: QView, step: int, rng: np.random.Generator) -> int:
        return best_action(q.mean(), rng)


class EpsilonGreedy(Policy):
    q_model = "plain"
    reads = ("epsilon_start", "epsilon_end", "epsilon_decay_steps")

    def act(self, q: QView, step: int, rng: np.random.Generator) -> int:
        if rng.random() < self.epsilon(step):
            return random_action(q.legal, rng)
        return best_action(q.mean(), rng)

    def schedule(self, step: int) -> dict[str, float]:
        return {"epsilon": 1.0 if step < self.settings.burn_in else self.epsilon(step)}

    def epsilon(self, step: int) -> float:
        settings, since = self.settings, self._since_reward
        if settings.epsilon_decay_steps < 0:  # Fast at first, for a short run, with a long tail.
            left = 1 / (1 + max(since.steps / HALVING_STEPS, since.episodes / HALVING_EPISODES))
        else:
            left = 1 - _progress(step - settings.burn_in, settings.epsilon_decay_steps)
        return max(settings.epsilon_end, settings.epsilon_start * left)


class EzGreedy(EpsilonGreedy):
    """ε-greedy whose random actions last for n steps, with P(n) ∝ n^−exponent."""

    reads = EpsilonGreedy.reads

    def __init__(self, exponent: float = 2.0, longest: int = 10_000) -> None:
        if not (exponent > 1 and longest >= 1):
            raise ValueError("exponent must be above 1, and longest at least 1")
        self.exponent, self.longest = exponent, longest
        self.action = self.steps_left = 0

    def start_episode(self) -> None:
        self.steps_left = 0

    def act(self, q: QView, step: int, rng: np.random.Generator) -> int:
        if self.steps_left and q.legal[self.action]:
            self.steps_left -= 1
            return self.action
        self.steps_left = 0
        if rng.random() >= self.schedule(step)["epsilon"]:
            return best_action(q.mean(), rng)
        self.action = int(rng.choice(np.flatnonzero(q.legal)))
        self.steps_left = min(int(rng.zipf(self.exponent)), self.longest) - 1
        return self.action


class _WithExplorer(EpsilonGreedy):
    """Nearly greedy on its own rollouts. Its subclasses differ only in what drives the explorer."""

    defaults: ClassVar = {"epsilon_decay_steps": 0}


class Count(_WithExplorer):
    defaults: ClassVar = {"bonus": "count"}


class Rnd(_WithExplorer):
    defaults: ClassVar = {"bonus": "rnd"}


class Noveld(_WithExplorer):
    defaults: ClassVar = {"bonus": "noveld"}


class CoinFlips(_WithExplorer):
    q_model = "pool"
    defaults: ClassVar = _FIXED_MASKS | {"explorer": True, "prior_scale": 0.3}


class Placebo(_WithExplorer):
    defaults: ClassVar = {"bonus": "constant"}


class Boltzmann(Policy):
    q_model = "plain"
    reads = ("temperature_start", "temperature_end", "temperature_decay_steps")

    def act(self, q: QView, step: int, rng: np.random.Generator) -> int:
        # The largest of the logits plus Gumbel noise is a softmax sample, and cannot overflow.
        temperature = self._temperature(step) * q.reward_scale
        return best_action(q.mean() + rng.gumbel(0, temperature, q.n_actions), rng)

    def schedule(self, step: int) -> dict[str, float]:
        return {"temperature": self._temperature(step)}

    def _temperature(self, step: int) -> float:
        first, last = self.settings.temperature_start, self.settings.temperature_end
        progress = _progress(step - self.settings.burn_in, self.settings.temperature_decay_steps)
        return first * math.pow(last / first, progress)


class Thompson(Policy):
    reads = ("passes", "hold_mask")

    def act(self, q: QView, step: int, rng: np.random.Generator) -> int:
        passes = self.settings.passes
        if self.settings.hold_mask:
            return best_action(q.held(passes), rng)
        return best_action(q.sample() if passes == 1 else q.samples(passes).mean(axis=0), rng)


class UpperConfidenceBound(Policy):
    reads = ("ucb_beta", "ucb_passes")

    def act(self, q: QView, step: int, rng: np.random.Generator) -> int:
        samples = q.samples(self.settings.ucb_passes)
        return best_action(samples.mean(axis=0) + self.settings.ucb_beta * samples.std(axis=0), rng)


class Noisy(Thompson):
    q_model = "noisy"
    defaults: ClassVar = {"noisy_per_row": False}


class _PosteriorSampling(Policy):
    """Members with frozen priors learn the rewards, and an episode follows a random one."""

    reads = ("hold_steps", "redraw_in_loops", "acting_members")
    defaults: ClassVar = {
        "hold_steps": 100,
        "prior_scale": 1.0,
        **_QUICK_LEARNER,
    }

    def act(self, q: QView, step: int, rng: np.random.Generator) -> int:
        values = q.held_samples(self.settings.acting_members)
        return best_action(values[0] if len(values) == 1 else values.max(axis=0), rng)


class Bootstrap(_PosteriorSampling):
    q_model = "ensemble"
    defaults: ClassVar = {"members": 10}


class DeepThompson(_PosteriorSampling):
    q_model = "pool"
    defaults: ClassVar = _FIXED_MASKS | {"hidden": [128, 128]}


class LinearThompson(Thompson):
    q_model = "linear"


class LinearUcb(Policy):
    q_model = "linear"
    reads = ("ucb_beta",)

    def act(self, q: QView, step: int, rng: np.random.Generator) -> int:
        return best_action(q.mean() + self.settings.ucb_beta * q.deviation(), rng)


class NeuralLinear(Thompson):
    q_model = "neural-linear"


def _progress(steps: int, duration: int) -> float:
    return 1.0 if steps >= duration else max(steps, 0) / max(duration, 1)


POLICIES: dict[str, type[Policy]] = {
    "epsilon-greedy": EpsilonGreedy,
    "thompson": Thompson,
    "greedy": Greedy,
    "boltzmann": Boltzmann,
    "ucb": UpperConfidenceBound,
    "noisy": Noisy,
    "bootstrap": Bootstrap,
    "deep-thompson": DeepThompson,
    "ez-greedy": EzGreedy,
    "count": Count,
    "rnd": Rnd,
    "noveld": Noveld,
    "coin-flips": CoinFlips,
    "placebo": Placebo,
    "neural-linear": NeuralLinear,
    "linear-thompson": LinearThompson,
    "linear-ucb": LinearUcb,
}
