"""`Bonus`: a reward for novelty, which the agent learns from and is never scored on."""

import math
from numbers import Real
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from rl_dropout.errors import UserError
from rl_dropout.learning.attributes import attributes, restore_attributes
from rl_dropout.learning.cells import Cells
from rl_dropout.learning.models.base import Spec
from rl_dropout.learning.tally import Loggable
from rl_dropout.learning.types import Array, Steps, Stream, Transition, dense


class Bonus(Loggable):
    """Subclass this and write `rewards`. Take all randomness from `self.rng`, so runs repeat."""

    _runs_cells: Cells  # Set once it has been made.

    def __init__(self, spec: Spec) -> None:
        self.spec, self.rng = spec, np.random.default_rng(Stream.BONUS.key(spec.seed))

    def start_episode(self) -> None:
        """Called before each episode's first step."""

    def observe(self, transition: Transition) -> float | None:
        """Called once with each step. A number that it returns multiplies this step's bonus."""

    def rewards(self, observations: Array, actions: Array, next_observations: Array) -> ArrayLike:
        """A number for each of these steps. It is called once for each batch, and may learn."""
        raise NotImplementedError

    def rewards_of(self, steps: Steps) -> Array:
        """`rewards`, checked and weighted. A built-in bonus may take the steps as stored."""
        before, after = map(self.written_out, (steps.observations, steps.next_observations))
        given = self.rewards(before, steps.actions.copy(), after)
        rewards = np.asarray(given.detach().cpu() if isinstance(given, torch.Tensor) else given)
        name = f"{type(self).__name__}.rewards"
        if rewards.shape != steps.actions.shape or rewards.dtype.kind not in "biuf":
            raise UserError(
                f"{name} must return one number for each of its {len(before)} steps, but returned "
                f"{rewards.dtype} of the shape {rewards.shape}."
            )
        if not np.isfinite(rewards).all():
            raise UserError(f"{name} returned a NaN or infinite value.")
        return np.asarray(rewards * steps.bonus_weights, float)

    def signal_of(self, observations: Array) -> Array:
        """These rows with what nothing predicts taken out, as the built-in bonuses see them."""
        return self._runs_cells.signal_of(observations)

    def cells_of(self, observations: Array) -> Array:
        """A number for each row's cell. All change when measured cells are drawn anew."""
        return self._runs_cells.of(observations)

    def written_out(self, observations: Array) -> Array:
        return dense(observations, self.spec.input_shape[0])

    def state_dict(self) -> dict[str, Any]:
        """What a resumed run must get back: by default, every attribute."""
        return attributes(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_attributes(self, state)


def checked_weight(bonus: Bonus, transition: Transition) -> float:
    weight = bonus.observe(transition)
    if weight is None:
        return 1.0
    if not (isinstance(weight, Real | np.bool_) and math.isfinite(weight)):
        raise UserError(
            f"{type(bonus).__name__}.observe must return a finite number or None, not {weight!r}."
        )
    return float(weight)
