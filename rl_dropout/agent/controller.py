"""What an `Agent` holds: a DQN with its policy, or a fixed rule. It deals in actions' indices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rl_dropout.learning.q_function import QFunction
from rl_dropout.learning.types import Array, Mask, Transition

# Where an agent is in an episode: before its first observation, with an observation to act on,
# waiting for its action's outcome, or past its last step.
STARTING, CHOOSING, WAITING, ENDED = "starting", "choosing", "waiting", "ended"


@dataclass(slots=True)
class Position:
    """Where an agent is in its episode."""

    phase: str = STARTING
    observation: Any = None  # The latest, as the environment gave it;
    inputs: Any = None  # the same, encoded;
    legal: Mask | None = None  # and the actions that are legal there, if not all are.
    acted_on: Array | None = None  # The inputs behind the latest action,
    action: int = 0  # that action's index,
    reward: float = 0.0  # and its reward, once that is observed.
    exact: Array | None = None  # A fixed rule's continuous action, which may lie off the grid.


class Statistics(NamedTuple):
    """All that runs, studies and the viewer know of a controller. The defaults are a rule's."""

    backend: str = "none"
    device: str = "cpu"
    need_for_gpu: str = ""  # What a GPU would help with, if anything.
    is_stochastic: bool = False  # Whether its Q-values can be sampled.
    reward_scale: float = 1.0
    updates: int = 0
    replay_bytes: float = 0  # When it is full of observations like the latest.
    is_a_rule: bool = False  # The user's function, which may have been fitted to anything.
    ignores_q: bool = False  # Its policy is the user's, and has never asked for a Q-value.
    explorer_steps: int = 0  # Those that an explorer chose,
    graph_steps: int = 0  # and of them, those that it chose by its graph.
    lost_attributes: Sequence[str] = ()  # Of the user's policy or rule, when it was loaded.


class Controller:
    """One that learns nothing needs only `act`."""

    q: QFunction | None = None

    def start_episode(self) -> None:
        """Called before each episode's first action."""

    def note_observation(self, position: Position, follows_last_step: bool) -> None:
        """Called when an observation comes through `Agent.act` in mid-episode."""

    def act(self, position: Position, step: int) -> int:
        raise NotImplementedError

    def act_greedily(self, position: Position, step: int) -> int:
        return self.act(position, step)

    def chances(self, position: Position, step: int, explores: bool) -> Array:
        """Of each action. Asking changes nothing."""
        raise NotImplementedError

    def observe(self, transition: Transition, step: int) -> None:
        """`step` counts this one."""

    def learn_from(self, episode: list[Transition], step: int) -> None:
        raise NotImplementedError

    def frozen(self, seed: int, explores: bool) -> "Controller":
        """One that plays as this one does now, and leaves its learning alone."""
        return self

    def warm_up(self) -> None:
        """Compile whatever its steps will need."""

    def statistics(self, position: Position) -> Statistics:
        return Statistics()

    def cells_of(self, inputs: Array) -> Array | None:
        """For each row, if it has found cells in observations that never recur."""
        return None

    def take_metrics(self, position: Position, step: int) -> list[tuple[str, float | None]]:
        """For a row of the log, the built-in ones first. Means are since the last call."""
        return []

    def acting_state(self) -> dict[str, Any]:
        """All that it takes to act."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """All else that it takes to go on exactly."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes what `state_dict` gave."""
