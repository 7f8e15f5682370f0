"""What the viewer shows: worlds, the agents in them, and the steps that move them."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from rl_dropout.agent.agent import Agent, QValues
from rl_dropout.envs.chart import Place
from rl_dropout.envs.task import Task
from rl_dropout.learning.types import Transition
from rl_dropout.training.listeners.coverage import Coverage
from rl_dropout.training.listeners.tracker import Tracker
from rl_dropout.training.worlds import World
from rl_dropout.viewer.uncertainty import DRAW, SAMPLES, UncertaintyMap

TRAIL_STEPS = 100

Curves = defaultdict[str, list[tuple[int, float]]]  # Steps and heights, by a metric's name.


@dataclass
class Seat:
    """One agent on the screen."""

    name: str
    agent: Agent
    tracker: Tracker
    coverage: Coverage
    uncertainty: UncertaintyMap
    curves: Curves = field(default_factory=lambda: defaultdict(list))
    caption: str = ""
    latest: Transition | None = None
    # Each of the latest moves on the task's chart, as from where and to where.
    trail: deque[tuple[Place, Place]] = field(default_factory=lambda: deque(maxlen=TRAIL_STEPS))
    _place: Place | None = None
    _next_point: float = 0

    def q_values(self) -> QValues | None:
        """Those behind the latest action. A fixed rule has none."""
        assert self.latest
        return self.agent.values_at(self.latest.observation, DRAW, SAMPLES)

    def follow(self, transition: Transition, start: Place | None, place: Place | None) -> None:
        """After each step. `start` is where the episode began."""
        is_first = not self.latest or self.latest.terminated or self.latest.truncated
        before = start if is_first else self._place
        is_resumed = not self.latest and self.tracker.step > 1  # It came from somewhere unknown.
        if before is not None and place is not None and not is_resumed:
            self.trail.append((before, place))
        self.latest, self._place = transition, place
        has_first_return = self.tracker.ended is not None and self.tracker.episodes == 1
        if has_first_return:  # Until now the line was of the return so far.
            self.curves["episode_return"].clear()
        if has_first_return or self.tracker.step >= self._next_point:
            self._next_point = self.tracker.step * 1.015  # The axis grows with the run.
            self.add_points()

    def add_points(self) -> None:
        tracker, ended = self.tracker, self.tracker.episode_return
        heights = {
            "average_reward": tracker.average_reward,
            "episode_return": tracker.return_so_far if ended is None else ended,
            "coverage": self.coverage.count,
        }
        for name, height in heights.items():
            if height is not None:
                self.curves[name].append((tracker.step, height))


@dataclass
class Stage:
    """One world, with the agents that are in it."""

    world: World
    seats: list[Seat]
    steps: Iterator[list[Transition]]
    is_finished: bool = False

    def advance(self) -> bool:
        """Take one step. Returns False when there are no more."""
        if self.is_finished:
            return False
        if (transitions := next(self.steps, None)) is None:
            self.is_finished = True
            for seat in self.seats:
                seat.add_points()
            return False
        chart = self.world.task.chart
        for agent, (seat, transition) in enumerate(zip(self.seats, transitions, strict=True)):
            seat.follow(transition, self.world.starts[agent], chart.place(agent) if chart else None)
        return True


@dataclass
class Scene:
    stages: list[Stage]
    total_steps: int | None  # If it is known.
    burn_in: int = 0
    overlays: set[str] = field(default_factory=set)  # The names of those that are on.

    @property
    def seats(self) -> list[Seat]:
        return [seat for stage in self.stages for seat in stage.seats]

    @property
    def task(self) -> Task:
        return self.stages[0].world.task

    @property
    def step(self) -> int:
        return max(stage.seats[0].tracker.step for stage in self.stages)

    @property
    def curve(self) -> str:
        has_episodes = any(seat.tracker.curve == "episode_return" for seat in self.seats)
        return "episode_return" if has_episodes else "average_reward"

    @property
    def natural_speed(self) -> int:
        """Steps a second at which this world is easy to follow."""
        return int(self.task.env.metadata.get("render_fps") or 30)

    def advance(self) -> bool:
        """Take one step in each world that has one left. Returns False when none has."""
        have_moved = [stage.advance() for stage in self.stages]
        return any(have_moved)
