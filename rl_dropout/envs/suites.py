"""Tasks for other people's environments. None of their packages is required."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation

from rl_dropout.envs.chart import Axis, Chart, Place
from rl_dropout.envs.task import Env, Info, Task
from rl_dropout.errors import UserError

if TYPE_CHECKING:
    import pygame

_GRID_LEARNER = {"hidden": [128, 128], "batch_size": 64, "learning_rate": 0.0005}


def package(module: str, distribution: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"This environment needs {distribution} ({error}). Run: pip install {distribution}"
        ) from error


class SeededEpisodes(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Seeds each episode from `np_random`, so that one with a private generator resumes exactly."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        seed = int(self.np_random.integers(2**31)) if seed is None else seed
        outcome = self.env.reset(seed=seed, options=options)
        self.np_random = np.random.default_rng(seed)
        return outcome


class CartPoleTask(Task):
    id_prefixes = ("CartPole-",)
    modules = ("gymnasium.envs.classic_control.cartpole",)
    action_names = ("push left", "push right")


class ReachingTask(Task):
    """Gymnasium's tasks that terminate only at their goal."""

    id_prefixes: ClassVar[tuple[str, ...]] = ("Acrobot-", "Taxi-", "CliffWalking-")
    modules: ClassVar[tuple[str, ...]] = (
        "gymnasium.envs.classic_control.acrobot",
        "gymnasium.envs.toy_text.taxi",
        "gymnasium.envs.toy_text.cliffwalking",
    )

    def is_success(self, reward: float, terminated: bool, info: Info) -> bool:
        return terminated


class MountainCarTask(ReachingTask):
    id_prefixes = ("MountainCar-",)
    modules = ("gymnasium.envs.classic_control.mountain_car",)
    action_names = ("push left", "do nothing", "push right")

    def usual_chart(self) -> Chart:
        car: Any = self.env.unwrapped
        x = Axis("position", car.min_position, car.max_position)
        y = Axis("velocity", -car.max_speed, car.max_speed)

        def place(agent: int) -> Place:
            return float(car.state[0]), float(car.state[1])

        return Chart(x, y, place, lambda *state: np.array(state, np.float32))


class FrozenLakeTask(Task):
    id_prefixes = ("FrozenLake",)
    modules = ("gymnasium.envs.toy_text.frozen_lake",)
    action_names = ("left", "down", "right", "up")

    def is_success(self, reward: float, terminated: bool, info: Info) -> bool:
        lake: Any = self.env.unwrapped
        return terminated and bool(lake.desc.flat[lake.s] == b"G")

    def usual_chart(self) -> Chart:
        lake: Any = self.env.unwrapped

        def place(agent: int) -> Place:
            row, column = divmod(int(lake.s), lake.ncol)
            return column, row

        def observation_at(column: float, row: float) -> int:
            return int(round(row) * lake.ncol + round(column))

        axes = _grid_axes(lake.ncol, lake.nrow)
        return Chart(*axes, place, observation_at, y_grows_down=True, is_over_picture=True)

    def picture(self, size: tuple[int, int]) -> "pygame.Surface":
        """Without the margin that is left where the tiles do not divide Gymnasium's window."""
        from rl_dropout.envs.drawing import fitted

        lake: Any = self.env.unwrapped
        width, height = lake.ncol * lake.cell_size[0], lake.nrow * lake.cell_size[1]
        return fitted(np.asarray(self.env.render())[:height, :width], size)


def _grid_axes(columns: int, rows: int) -> tuple[Axis, Axis]:
    return Axis.of_whole_numbers("column", range(columns)), Axis.of_whole_numbers(
        "row", range(rows)
    )


class MiniGridTask(Task):
    id_prefixes = ("MiniGrid-", "BabyAI-")
    modules = ("minigrid",)
    action_names = ("turn left", "turn right", "forward", "pick up", "drop", "toggle", "done")
    # At γ = 0.99 an action that does nothing looks almost as good as the best, and greedy loops.
    defaults: ClassVar = _GRID_LEARNER | {"gamma": 0.9}

    @classmethod
    def register(cls) -> None:
        package("minigrid", "minigrid")

    def is_success(self, reward: float, terminated: bool, info: Info) -> bool:
        return terminated and reward > 0

    def usual_chart(self) -> Chart:
        grid: Any = self.env.unwrapped
        axes = _grid_axes(grid.width, grid.height)
        shows_all = not grid.agent_pov
        return Chart(
            *axes, lambda agent: grid.agent_pos, y_grows_down=True, is_over_picture=shows_all
        )

    @classmethod
    def preprocessed(cls, env: Env) -> Env:
        """Unwrapped, the agent's view alone. Under a wrapper, every part that is not text."""
        whole = env.observation_space
        if str(env).startswith("<ImgObs"):
            return TransformObservation(env, lambda view: view, _view_space(env, whole))
        if not isinstance(whole, spaces.Dict) or "mission" not in whole.spaces:
            return env
        view = _view_space(env, whole["image"])
        parts = {key: part for key, part in whole.items() if type(part).__name__ != "MissionSpace"}
        if whole is env.unwrapped.observation_space:
            return TransformObservation(env, lambda observation: observation["image"], view)

        def kept(observation: Any) -> dict[str, Any]:
            found = {key: observation[key] for key in parts}
            if "goal_direction" in found:  # As a slope it can be infinite.
                found["goal_direction"] = np.clip(found["goal_direction"], -100, 100)
            return found

        return TransformObservation(env, kept, spaces.Dict(parts | {"image": view}))


def _view_space(env: Env, image: spaces.Space[Any]) -> spaces.Space[Any]:
    """MiniGrid declares every view as bytes, so only its wrappers tell what they are."""
    assert image.shape
    if "<OneHotPartialObs" in str(env):
        return spaces.MultiBinary(image.shape)
    if "<SymbolicObs" in str(env):
        return spaces.Box(-np.inf, np.inf, image.shape)
    if "<RGBImg" in str(env) or max(image.shape) > 40:
        return image
    names = package("minigrid.core.constants", "minigrid")
    counts = len(names.OBJECT_TO_IDX), len(names.COLOR_TO_IDX), 4  # The agent has 4 headings.
    return spaces.MultiDiscrete(np.broadcast_to(counts, image.shape))


class MinAtarTask(Task):
    id_prefixes = ("MinAtar/",)
    modules = ("minatar",)
    defaults: ClassVar = _GRID_LEARNER | {"target_update_every": 250}

    @classmethod
    def register(cls) -> None:
        if not any(name.startswith(cls.id_prefixes) for name in gymnasium.registry):
            package("minatar.gym", "minatar").register_envs()

    @classmethod
    def preprocessed(cls, env: Env) -> Env:
        return _FreshMinAtar(env)


class _FreshMinAtar(SeededEpisodes):
    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Info]:
        # A sticky action would otherwise carry over from the episode before.
        self.get_wrapper_attr("game").last_action = 0
        return super().reset(seed=seed, options=options)
