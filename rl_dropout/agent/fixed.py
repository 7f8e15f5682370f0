"""The controllers of the setting `fixed`, which learn nothing."""

import copy
import inspect
import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rl_dropout.agent.actions import Actions
from rl_dropout.agent.controller import Controller, Position, Statistics
from rl_dropout.agent.dqn import FrozenDqn
from rl_dropout.config.tree import Config
from rl_dropout.config.user_code import name_of
from rl_dropout.errors import UserError
from rl_dropout.learning.attributes import LOST, restore_attributes, savable_attributes
from rl_dropout.learning.chances import even_chances
from rl_dropout.learning.policies import random_action
from rl_dropout.learning.q_function import QFunction
from rl_dropout.learning.types import Array, Stream
from rl_dropout.tables.learned_rows import LearnedRows


class _Certain(Controller):
    """One that draws nothing, as far as is known."""

    _actions: Actions
    _subject: str  # For messages, which go on with the action.

    def chances(self, position: Position, step: int, explores: bool) -> Array:
        return np.eye(1, self._actions.count, self.act(position, step)).ravel()

    def _take(self, position: Position, index: int, exact: Array | None) -> int:
        """No learner may break a mask, so a rule that did could win by that alone."""
        if position.legal is not None and not position.legal[index]:
            raise UserError(
                f"{self._subject} {self._actions.action(index, exact)}, which the mask forbids "
                "there. Give a function that takes mask= and obeys it. If the environment allows "
                "such actions, set action_masks = false for this arm."
            )
        position.exact = exact
        return index


class RandomPlay(Controller):
    def __init__(self, actions: Actions, seed: int) -> None:
        self._actions, self._rng = actions, np.random.default_rng(Stream.RULE.key(seed))

    def chances(self, position: Position, step: int, explores: bool) -> Array:
        return even_chances(position.legal, self._actions.count)

    def act(self, position: Position, step: int) -> int:
        legal = position.legal
        return random_action(self._actions.every if legal is None else legal, self._rng)

    def frozen(self, seed: int, explores: bool) -> Controller:
        return RandomPlay(self._actions, seed)

    def state_dict(self) -> dict[str, Any]:
        return {"rng": self._rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rng.bit_generator.state = state["rng"]


class Reference(_Certain):
    """A log's own policy, or a table's best single action. The table allows it no other."""

    def __init__(self, actions: Actions) -> None:
        self._actions = actions

    def act(self, position: Position, step: int) -> int:
        if position.legal is None:
            raise UserError("This policy plays only in a run on its table, with action_masks on.")
        return int(position.legal.argmax())


class OneAction(_Certain):
    def __init__(self, action: Any, actions: Actions) -> None:
        self._actions, self._subject = actions, "fixed is"
        self._index, self._exact = actions.checked(actions.named(action), self._subject)

    def act(self, position: Position, step: int) -> int:
        return self._take(position, self._index, self._exact)


class Rule(_Certain):
    """The user's function."""

    def __init__(self, function: Any, actions: Actions) -> None:
        self._actions, self._subject = actions, f"The rule {name_of(function)} returned"
        try:
            self._function = copy.deepcopy(function)  # So that no run can change the next.
            signature = inspect.signature(self._function)
            self._takes_mask = "mask" in signature.parameters
            signature.bind(None, **{"mask": None} if self._takes_mask else {})
            if inspect.isclass(function):
                raise TypeError("it is a class")
        except (TypeError, ValueError) as error:
            raise UserError(
                f"Cannot use {name_of(function)} as a fixed rule: {error}. Give a function of one "
                "observation, which may also take mask=."
            ) from error
        self._owner = self._function.__self__ if inspect.ismethod(function) else self._function

    def start_episode(self) -> None:
        if hasattr(self._owner, "reset"):
            self._owner.reset()

    def act(self, position: Position, step: int) -> int:
        if self._takes_mask:
            legal = self._actions.every if position.legal is None else position.legal
            action = self._function(position.observation, mask=legal.copy())
        else:
            action = self._function(position.observation)
        action = self._actions.named(action)
        return self._take(position, *self._actions.checked(action, self._subject))

    def statistics(self, position: Position) -> Statistics:
        return Statistics(is_a_rule=True, lost_attributes=getattr(self._owner, LOST, ()))

    def state_dict(self) -> dict[str, Any]:
        return {"policy": savable_attributes(self._owner)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_attributes(self._owner, state["policy"])


@dataclass(frozen=True)
class SavedAgent(os.PathLike[str]):
    """An agent as it was when a run or a study began. A config records it by its name."""

    name: str
    config: Config
    content: dict[str, Any]  # As `Agent.acting_state` gives it.
    learned_rows: LearnedRows = field(default_factory=LearnedRows)

    def __fspath__(self) -> str:
        return self.name


class FixedDqn(FrozenDqn):
    """A saved agent's greedy policy. A run keeps a copy, so it does not need the source again."""

    def __init__(self, q: QFunction, seed: int, source: SavedAgent) -> None:
        super().__init__(q, seed)
        self._source = source

    def acting_state(self) -> dict[str, Any]:
        return {"fixed_agent": self._source.content}

    def state_dict(self) -> dict[str, Any]:
        return self.greedy.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.greedy.load_state_dict(state)
