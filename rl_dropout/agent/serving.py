"""The part of `Agent` that answers one request at a time, and keeps nothing of it."""

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rl_dropout.agent.controller import CHOOSING, Controller, Position
from rl_dropout.agent.encoding import Encoder
from rl_dropout.config.tree import Config
from rl_dropout.errors import UserError, wrong_value
from rl_dropout.learning.chances import even_chances
from rl_dropout.learning.types import Array, Mask
from rl_dropout.tables.eligibility import allowed_for


class Choice(NamedTuple):
    action: Any  # By its name for a table, and otherwise as the environment takes it.
    probability: float  # With which it was drawn.


class Serving:
    config: Config
    encoder: Encoder
    steps: int
    _controller: Controller
    _lock: threading.RLock

    def decide(
        self,
        observation: Any,
        explore: bool | float = True,
        mask: Any = None,
        rng: np.random.Generator | None = None,
    ) -> Choice:
        """Draw an action from `probabilities`. Log the choice, and that log can be judged.

        Args:
            observation: for an agent of a table, it may be a row, by its columns' names.
            explore: False is greedy. A number is the share to spread over all the actions.
            mask: a 1 for each legal action. A table's may be named, in a list, dict or Series.
            rng: a NumPy Generator, to repeat the draws.
        """
        # A seed would repeat one draw for ever.
        if not isinstance(rng, np.random.Generator | None):
            raise wrong_value("rng", "a NumPy Generator that you keep between calls", rng)
        with self._lock:
            (chances, exact), encoder = self._chances(observation, mask, explore), self.encoder
        index = int(np.random.default_rng(rng).choice(len(chances), p=chances))
        action = encoder.actions.action(index, exact.get(index))
        return Choice(
            encoder.schema.actions[index] if encoder.schema else action, chances[index].item()
        )

    def probabilities(
        self, observation: Any, mask: Any = None, explore: bool | float = True
    ) -> Array:
        """[actions]: the policy's chances. None is below its part of `epsilon_end`.

        So a log goes on covering every action, even under a policy that draws nothing.
        """
        return self._chances(observation, mask, explore)[0]

    def _chances(
        self, observation: Any, mask: Any, explore: bool | float
    ) -> tuple[Array, dict[int, Array | None]]:
        """And a fixed rule's own action, which takes the place of the nearest on the grid."""
        if not (isinstance(explore, int | float | np.bool_) and 0 <= explore <= 1):
            raise wrong_value("explore", "True, False or a share from 0 to 1", explore)
        if self.encoder.model.memory or self.encoder.model.history > 1:
            raise UserError("This agent remembers its episode, and decide keeps nothing. Use act.")
        with self._lock:
            observation, mask = self._observation_of(observation), self._mask_of(observation, mask)
            inputs, legal = self.encoder.encode(observation), self._legal(observation, mask, False)
            position = Position(CHOOSING, observation, inputs, legal)
            chances = self._controller.chances(position, self.steps, bool(explore))
        exact = {int(chances.argmax()): position.exact}
        if isinstance(explore, bool | np.bool_):
            explore = self.config.exploration.epsilon_end * (explore and not self.config.is_fixed)
        floor = explore * even_chances(legal, len(chances))
        surplus = np.maximum(chances - floor, 0)
        return np.asarray(floor + surplus * (1 - explore) / (surplus.sum() or 1)), exact

    def _mask_of(self, given: Any, mask: Any) -> Any:
        """If a table says what is eligible, a request must too: in its row, its mask, or both."""
        schema = self.encoder.schema
        if not (schema and schema.eligible):
            return mask
        row = _as_row(given)
        row = {} if row is None else row
        if mask is not None and not schema.eligible.keys() <= set(map(str, row.keys())):
            return mask
        allowed = allowed_for(row, schema.eligible, schema.actions)
        legal = None if mask is None else self.encoder.actions.legal(mask, may_be_empty=False)
        return allowed if legal is None else allowed & legal

    def _observation_of(self, given: Any) -> Any:
        schema = self.encoder.schema
        if schema and (row := _as_row(given)) is not None:
            return schema.observation(schema.cells_of_row(row))
        if isinstance(given, Mapping) and self.encoder.description["observations"]["kind"] == "box":
            raise UserError(
                "This agent knows no columns: it is not of a table, or is from before version 0.4. "
                "Give it an observation, such as a table's observation_of(row)."
            )
        return given

    def _legal(self, observation: Any, mask: Any, is_last: bool) -> Mask | None:
        mask = self.encoder.mask_in(observation) if mask is None else mask
        legal = None if mask is None else self.encoder.actions.legal(mask, is_last)
        schema = self.encoder.schema
        return schema.within_limits(observation, legal) if schema and self._controller.q else legal


def _as_row(given: Any) -> Any:
    """By its columns' names. None for what has none."""
    if hasattr(given, "columns") and len(given) == 1:  # A DataFrame of one row.
        return given.to_dict("records")[0]
    if hasattr(given, "_asdict"):
        return given._asdict()
    return given if isinstance(given, Mapping) or hasattr(given, "iloc") else None
