"""What the viewer shows: a world, its agents, and the steps that move them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rl_dropout.agents.actor import QFunction
from rl_dropout.agents.types import Array, Transition
from rl_dropout.kernels.draws import MEAN
from rl_dropout.training.tracker import Tracker
from rl_dropout.training.worlds import GymWorld, SharedWorld

FIRST_PLOTTED_STEP = 100
SPREAD_SAMPLES = 32


@dataclass
class Seat:
    """One agent on the screen."""

    name: str
    q: QFunction
    tracker: Tracker
    history: list[tuple[int, float]] = field(default_factory=list)
    latest: Transition | None = None

    def q_values(self) -> tuple[Array, Array]:
        """The mean and deviation behind the latest action. The agent's own draws are not used."""
        assert self.latest
        mean = self.q.values(self.latest.observation, MEAN, 1)[0]
        if not self.q.is_stochastic:
            return mean, 0 * mean
        return mean, self.q.values(self.latest.observation, 0, SPREAD_SAMPLES).std(axis=0)


@dataclass
class Scene:
    world: GymWorld | SharedWorld
    seats: list[Seat]
    steps: Iterator[list[Transition]]
    total_steps: int | None
    burn_in: int = 0
    _next_point: float = FIRST_PLOTTED_STEP

    @property
    def step(self) -> int:
        return self.seats[0].tracker.step

    @property
    def curve(self) -> str:
        return self.seats[0].tracker.curve

    @property
    def natural_speed(self) -> int:
        """Steps a second at which this world is easy to follow."""
        return int(self.world.env.metadata.get("render_fps") or 30)

    def advance(self) -> bool:
        """Take one step. Returns False when there are no more."""
        if (transitions := next(self.steps, None)) is None:
            return False
        for seat, transition in zip(self.seats, transitions, strict=True):
            seat.latest = transition
        if self.step >= self._next_point:
            self._next_point = self.step * 1.015  # Evenly spaced on the logarithmic axis.
            for seat in self.seats:
                if (value := getattr(seat.tracker, self.curve)) is not None:
                    seat.history.append((self.step, value))
        return True
