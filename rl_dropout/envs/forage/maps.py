"""Forage maps: TOML files in `envs/`, or a user's own."""

import hashlib
import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_dropout.errors import UserError, unknown, wrong_value
from rl_dropout.files import PathLike, find, read_toml

BORDER = 10
MAX_SIDE = 4000
MAX_ITEMS = MAX_WALLS = 1000

_DEFAULT_REWARDS = {"red": 5.0, "yellow": -6.0, "proximity": 1.0, "forward": 0.1}
_FIELDS = {
    "size",
    "start",
    "walls",
    *(f"items.{name}" for name in ("count", "red_area", "yellow_area")),
    *(f"rewards.{name}" for name in _DEFAULT_REWARDS),
}


@dataclass(frozen=True)
class Map:
    size: tuple[int, int]
    start: list[float]  # x, y, heading
    walls: NDArray[np.float64]  # One row (x0, y0, x1, y1) a segment, the border included.
    item_count: int
    item_areas: tuple[list[float], list[float]]  # Red, then yellow: left, top, right, bottom.
    rewards: NDArray[np.float64]  # Red, yellow, proximity, forward.

    @property
    def digest(self) -> str:
        parts = (self.start, self.walls, self.item_count, self.item_areas, self.rewards)
        numbers = np.concatenate([np.ravel(part) for part in parts]).astype("<f8")
        return hashlib.sha256(numbers.tobytes()).hexdigest()[:12]


def load_map(name_or_path: PathLike) -> Map:
    path = find(name_or_path, "envs", ".toml", "map")
    fields: dict[str, Any] = {}
    for key, value in read_toml(path).items():
        is_table = isinstance(value, dict)
        fields |= {f"{key}.{name}": value[name] for name in value} if is_table else {key: value}
    try:
        return _parse(fields)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _are_numbers(values: Any, count: int) -> bool:
    return isinstance(values, list) and len(values) == count and all(map(_is_number, values))


def _parse(fields: dict[str, Any]) -> Map:
    def field(name: str, is_valid: Any, expected: str, default: Any = None) -> Any:
        value = fields.get(name, default)
        if value is None:
            raise UserError(f"{name} is missing. It must be {expected}.")
        if not is_valid(value):
            raise wrong_value(name, expected, value)
        return value

    for name in sorted(fields.keys() - _FIELDS):
        raise unknown("field", name, _FIELDS)
    width, height = field(
        "size",
        lambda size: _are_numbers(size, 2) and all(100 <= side <= MAX_SIDE for side in size),
        f"[width, height], each from 100 to {MAX_SIDE}",
    )
    left, top, right, bottom = BORDER, BORDER, width - BORDER, height - BORDER

    def is_inside(x: float, y: float) -> bool:
        return bool(left < x < right and top < y < bottom)

    def is_line(line: Any) -> bool:
        return isinstance(line, list) and len(line) > 1 and all(_are_numbers(p, 2) for p in line)

    def is_area(area: Any) -> bool:
        if not _are_numbers(area, 4):
            return False
        is_ordered = area[0] <= area[2] and area[1] <= area[3]
        return is_ordered and is_inside(*area[:2]) and is_inside(*area[2:])

    lines = field(
        "walls",
        lambda lines: (
            isinstance(lines, list)
            and all(map(is_line, lines))
            and sum(len(line) - 1 for line in lines) <= MAX_WALLS
        ),
        f"a list of lines, each [[x, y], [x, y], ...], with at most {MAX_WALLS} segments in all",
        default=[],
    )
    border = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    segments = [a + b for line in [border, *lines] for a, b in itertools.pairwise(line)]
    red_area, yellow_area = (
        field(
            f"items.{colour}_area",
            is_area,
            "[left, top, right, bottom], inside the border",
            default=[left + 10, top + 10, right - 10, bottom - 10],
        )
        for colour in ("red", "yellow")
    )
    rewards = [
        field(f"rewards.{name}", _is_number, "a number", default)
        for name, default in _DEFAULT_REWARDS.items()
    ]
    return Map(
        size=(round(width), round(height)),
        start=field(
            "start",
            lambda start: _are_numbers(start, 3) and is_inside(*start[:2]),
            "[x, y, heading], inside the border",
        ),
        walls=np.array(segments, np.float64),
        item_count=field(
            "items.count",
            lambda count: type(count) is int and 0 <= count <= MAX_ITEMS,
            f"a whole number from 0 to {MAX_ITEMS}",
        ),
        item_areas=(red_area, yellow_area),
        rewards=np.array(rewards, np.float64),
    )
