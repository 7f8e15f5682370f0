"""`rl_dropout/Swingup-v0`: bsuite's cart-pole swing-up (Osband et al.), where idling is free."""

import math
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from gymnasium import spaces

from rl_dropout.envs.base import DrawnEnv, Observation
from rl_dropout.envs.chart import Axis, Chart, Place
from rl_dropout.envs.task import Task
from rl_dropout.errors import UserError

if TYPE_CHECKING:
    import pygame

CART_MASS, POLE_MASS, HALF_LENGTH, GRAVITY, FORCE = 1.0, 0.1, 0.5, 9.8, 10.0
TICK, TICKS, EDGE, LEVELS = 0.01, 1000, 3.0, 20


class SwingupEnv(DrawnEnv):
    """Swing a hanging pole up, and hold it there near the middle of the track.

    Observation: x / 3, its speed / 3, sin θ, cos θ, θ's speed, the share of the 10 seconds gone,
        and ±1 for whether each of x and θ's speed is small enough to be paid.
    Actions: push left, do nothing, push right.
    Reward: −0.1 for a push, and 1 while cos θ > level / 20, θ turns at under 1 rad/s, and
        abs(x) < 1 − level / 20.
    End: after 1,000 steps of 0.01 s (bsuite takes one more), or at abs(x) > 3.

    Args:
        level: from 0 to 19. Each asks for a higher pole and a more central cart.
    """

    metadata = DrawnEnv.metadata | {"render_fps": 100}

    def __init__(self, render_mode: str | None = None, level: int = 0) -> None:
        super().__init__(render_mode)
        if not isinstance(level, int | np.integer) or not 0 <= level < LEVELS:
            raise UserError(f"level must be a whole number from 0 to {LEVELS - 1}, not {level!r}.")
        self.least_height, self.widest = level / LEVELS, 1 - level / LEVELS
        bounds = np.array([1.5, 100, 1, 1, 1000, 1, 1, 1], np.float32)
        self.observation_space = spaces.Box(-bounds, bounds)
        self.action_space = spaces.Discrete(3)
        self.state, self.ticks = [0.0, 0.0, math.pi, 0.0], 0  # x and θ, each with its speed.

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        hanging = np.array([0, 0, math.pi, 0])
        self.state, self.ticks = (hanging + self.np_random.uniform(-0.05, 0.05, 4)).tolist(), 0
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if action not in (0, 1, 2):
            raise UserError(f"An action must be 0, 1 or 2, not {action!r}.")
        direction, (_, speed, angle, spin) = int(action) - 1, self.state
        sin, cos, mass = math.sin(angle), math.cos(angle), CART_MASS + POLE_MASS
        share = POLE_MASS / mass
        push = direction * FORCE / mass + share * HALF_LENGTH * spin**2 * sin
        turning = (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4 / 3 - share * cos**2))
        changes = speed, push - share * HALF_LENGTH * turning * cos, spin, turning
        self.state = [
            value + TICK * change for value, change in zip(self.state, changes, strict=True)
        ]
        self.ticks += 1
        is_over = self.ticks == TICKS or abs(self.state[0]) > EDGE
        return self._observe(), self._is_paid() - 0.1 * abs(direction), is_over, False, {}

    def _is_paid(self) -> bool:
        x, _, angle, spin = self.state
        return math.cos(angle) > self.least_height and abs(spin) < 1 and abs(x) < self.widest

    def _observe(self) -> Observation:
        if self.render_mode == "human":
            self.render()
        return self.observation_of(self.state, self.ticks)

    def observation_of(self, state: list[float], ticks: int) -> Observation:
        x, speed, angle, spin = state
        flags = 1 if abs(x) < self.widest else -1, 1 if abs(spin) < 1 else -1
        motion = x / EDGE, speed / EDGE, math.sin(angle), math.cos(angle), spin
        return np.array([*motion, ticks / TICKS, *flags], np.float32)

    def draw(self) -> "pygame.Surface":
        from rl_dropout.envs.drawing import draw_swingup

        return draw_swingup(self.state[0], self.state[2], self.widest, self._is_paid())


class SwingupTask(Task):
    id_prefixes = ("rl_dropout/Swingup",)
    modules = (__name__,)
    action_names = ("push left", "do nothing", "push right")

    def usual_chart(self) -> Chart:
        cart = cast(SwingupEnv, self.env.unwrapped)

        def place(agent: int) -> Place:
            return math.degrees(cart.state[2]) % 360 - 180, cart.state[3]

        def observation_at(degrees: float, spin: float) -> Observation:
            """With the cart at rest in the middle, half way through an episode."""
            return cart.observation_of([0, 0, math.radians(degrees + 180), spin], TICKS // 2)

        x, y = Axis("degrees from hanging", -180, 180), Axis("angular speed", -12, 12)
        return Chart(x, y, place, observation_at)
