"""A chart: the two coordinates by which a task says where a state lies."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rl_dropout.errors import UserError

CELLS, MOST_CELLS = 32, 256  # Along an axis: of an interval, and of a range.

Place = tuple[float, float]


class Axis(NamedTuple):
    name: str
    low: float
    high: float
    cells: int = CELLS

    @classmethod
    def of_whole_numbers(cls, name: str, values: range) -> "Axis":
        return cls(name, values.start - 0.5, values.stop - 0.5, min(len(values), MOST_CELLS))

    def centres(self) -> list[float]:
        width = (self.high - self.low) / self.cells
        return [self.low + (cell + 0.5) * width for cell in range(self.cells)]

    def ends(self) -> tuple[float, float]:
        """As they are labelled: an axis of whole numbers reaches half a cell beyond its own."""
        is_whole = self.high - self.low == self.cells and self.low % 1 == 0.5
        return (self.low + 0.5, self.high - 0.5) if is_whole else (self.low, self.high)


class Landmark(NamedTuple):
    """A place that the viewer marks and names, above any overlay."""

    name: str
    place: Place
    colour: str = "#ffffff"


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    place: Callable[[int], Place | None]  # Of the agent with this index, now. None is nowhere.
    observation_at: Callable[[float, float], Any] | None = None
    y_grows_down: bool = False
    lines: Sequence[Sequence[float]] = ()  # Walls, each as x0, y0, x1, y1.
    is_over_picture: bool = False  # Whether the axes span exactly the task's picture.
    landmarks: Sequence[Landmark] = ()
    story: str = ""  # The task in two lines, for someone who watches it for the first time.
    rewards: Sequence[tuple[str, float]] = ()  # The colour of each kind of item, and what it pays.


def own_chart(env: Any) -> Chart | None:
    """From the `map_axes`, `map_position` and any `map_observation` of a user's environment."""
    if not env.has_wrapper_attr("map_axes") and not env.has_wrapper_attr("map_position"):
        return None
    try:
        axes, position = env.get_wrapper_attr("map_axes"), env.get_wrapper_attr("map_position")
        if not (isinstance(axes, Mapping) and len(axes) == 2 and callable(position)):
            raise ValueError(f"map_axes is {axes!r}, and map_position is {position!r}")
        x, y = (_own_axis(str(name), extent) for name, extent in axes.items())
    except (AttributeError, TypeError, ValueError) as error:
        raise UserError(
            'A map needs map_axes, such as {"stock": range(21), "price": (0.0, 9.5)}, and a '
            f"method map_position() that returns those two coordinates: {error}."
        ) from error

    def place(agent: int) -> Place:
        given = position()
        try:
            first, second = map(float, given)
        except (TypeError, ValueError):
            first = second = math.nan
        if not math.isfinite(first + second):
            raise UserError(f"map_position() must return two finite numbers, not {given!r}.")
        return first, second

    def observation_at(*centre: float) -> Any:
        """Along a range the environment gets whole numbers, which it can index with."""
        pairs = zip(centre, axes.values(), strict=True)
        given = [round(value) if isinstance(extent, range) else value for value, extent in pairs]
        return env.get_wrapper_attr("map_observation")(*given)

    return Chart(x, y, place, observation_at if env.has_wrapper_attr("map_observation") else None)


def gives_observations(chart: Chart, env: Any) -> bool:
    """A task's usual chart knows only the observations that no wrapper has changed."""
    is_unchanged = env.observation_space == env.unwrapped.observation_space
    return bool(chart.observation_at and (is_unchanged or env.has_wrapper_attr("map_observation")))


def _own_axis(name: str, extent: Any) -> Axis:
    if isinstance(extent, range) and extent.step == 1:
        axis = Axis.of_whole_numbers(name, extent)
    else:
        low, high = map(float, extent)
        axis = Axis(name, low, high)
    if not 0 < axis.high - axis.low < math.inf:
        raise ValueError(f"{name} is {extent!r}")
    return axis
