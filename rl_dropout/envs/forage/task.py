"""What is particular to Forage."""

from typing import TYPE_CHECKING, Any, ClassVar, cast

from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker

from rl_dropout.envs.chart import Axis, Chart, Place
from rl_dropout.envs.forage.env import ForageEnv
from rl_dropout.envs.forage.physics import ACTION_NAMES
from rl_dropout.envs.task import Env, SharedArena, Task
from rl_dropout.palette import ITEM_COLOURS

if TYPE_CHECKING:
    import pygame

CELL = 20  # Pixels: the width of an agent.


class ForageTask(Task):
    id_prefixes = ("rl_dropout/Forage",)
    modules = ("rl_dropout.envs.forage",)
    config = "paper"
    policies = ("thompson", "epsilon-greedy")
    counters: ClassVar = ITEM_COLOURS
    action_names = ACTION_NAMES
    reward_sources = ("food", "poison", "walls", "straight")
    about_the_sources = (
        "Food and poison are the red and yellow items. Walls is the pay for having no wall in "
        "sight, and straight the extra for going forward in the clear. Items are rare and walls "
        "pay on every step, so the curve rises even if an agent eats as much poison as food."
    )
    is_endless = True

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._arena = cast(ForageEnv, env.unwrapped).arena
        while isinstance(env, OrderEnforcing | PassiveEnvChecker):
            env = env.env
        self._is_bare = type(env) is ForageEnv  # Nothing around it holds state of its own.
        if self._is_bare:
            self.step = env.step

    def usual_chart(self) -> Chart:
        arena, (width, height) = self._arena, self._arena.map.size

        def place(agent: int) -> Place:
            return arena.poses.item(agent, 0), arena.poses.item(agent, 1)

        x, y = Axis("x", 0, width, width // CELL), Axis("y", 0, height, height // CELL)
        walls = arena.map.walls.tolist()
        rewards = list(zip(self.counters.values(), arena.map.rewards.tolist(), strict=False))
        return Chart(
            x, y, place, y_grows_down=True, lines=walls, is_over_picture=True, rewards=rewards
        )

    @property
    def data_digest(self) -> str:
        return self._arena.map.digest

    @property
    def can_snapshot(self) -> bool:
        return self._is_bare

    def snapshot(self) -> dict[str, Any]:
        return self._arena.state_dict()

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._arena.load_state_dict(snapshot)

    def shared_arena(self) -> SharedArena:
        return self._arena if self._is_bare else super().shared_arena()

    def picture(self, size: tuple[int, int]) -> "pygame.Surface":
        from rl_dropout.envs.forage.drawing import draw_arena

        width, height = self._arena.map.size
        return draw_arena(self._arena, scale=min(size[0] / width, size[1] / height))
