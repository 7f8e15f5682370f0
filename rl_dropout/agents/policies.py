"""The action rules. A policy is a whole preset: a rule, a Q-model and default settings."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from rl_dropout.agents.settings import Exploration

Values = NDArray[np.floating[Any]]


class QView(Protocol):
    """The Q-values of the current observation. Nothing is computed until it is asked for."""

    n_actions: int

    def mean(self) -> Values:
        """[actions], with the noise switched off or the members averaged."""

    def sample(self) -> Values:
        """[actions], from one fresh stochastic pass."""

    def samples(self, count: int) -> Values:
        """[count, actions], from fresh stochastic passes."""

    def held(self, count: int = 1) -> Values:
        """[actions], averaged over `count` draws that stay the same for the episode."""


def best_action(values: Values, rng: np.random.Generator) -> int:
    """The index of the largest value, with ties broken at random."""
    listed: list[float] = values.tolist()  # For a handful of values, lists beat NumPy.
    best = max(listed)
    if listed.count(best) == 1:
        return listed.index(best)
    return int(rng.choice([action for action, value in enumerate(listed) if value == best]))


class Policy:
    """Subclass this and write `act`. Take all randomness from `rng` and `q`, so runs repeat."""

    q_model: ClassVar[str] = "dropout"
    defaults: ClassVar[Mapping[str, Any]] = {}  # Settings of its own, which the user's override.
    reads: ClassVar[tuple[str, ...]]  # The [exploration] settings that it uses, if it says.
    settings = Exploration()  # Replaced by the run's own.

    def act(self, q: QView, step: int, rng: np.random.Generator) -> int:
        """Choose an action from range(q.n_actions). `step` counts from 0; burn-in is handled."""
        raise NotImplementedError

    def start_episode(self) -> None:
        """Called before each episode's first action."""

    def schedule(self, step: int) -> dict[str, float]:
        """Values to log, such as epsilon. The names must not change during a run."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """What a resumed run must get back: numbers, text, lists, dicts, arrays and tensors."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class Greedy(Policy):
    q_model = "plain"
    reads = ()

    def act(self, q: QView, step: int, rng: np.random.Generator) -> int:
        return best_action(q.mean(), rng)


class EpsilonGreedy(Policy):
    q_model = "plain"
    reads = ("epsilon_start", "epsilon_end", "epsilon_decay_steps")

    def act(self, q: QView, step: int, rng: np.random.Generator) -> int:
        if rng.random() < self._epsilon(step):
            return int(rng.random() * q.n_actions)
        return best_action(q.mean(), rng)

    def schedule(self, step: int) -> dict[str, float]:
        return {"epsilon": 1.0 if step < self.settings.burn_in else self._epsilon(step)}

    def _epsilon(self, step: int) -> float:
        left = 1 - _progress(step - self.settings.burn_in, self.settings.epsilon_decay_steps)
        return max(self.settings.epsilon_end, self.settings.epsilon_start * left)


class Boltzmann(Policy):
    q_model = "plain"
    reads = ("temperature_start", "temperature_end", "temperature_decay_steps")

    def act(self, q: QView, step: int, rng: np.random.Generator) -> int:
        # The largest of the logits plus Gumbel noise is a softmax sample, and cannot overflow.
        return best_action(q.mean() + rng.gumbel(0, self._temperature(step), q.n_actions), rng)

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


class _HeldMember(Policy):
    reads = ("hold_steps",)

    def act(self, q: QView, step: int, rng: np.random.Generator) -> int:
        return best_action(q.held(), rng)


class Bootstrap(_HeldMember):
    q_model = "ensemble"
    defaults: ClassVar = {"members": 10}


class DeepThompson(_HeldMember):
    q_model = "pool"
    defaults: ClassVar = {
        "hidden": [128, 128],
        "dropout": 0.5,
        "dropout_layers": "all",
        "prior_scale": 2.0,
    }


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
}
