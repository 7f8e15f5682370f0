"""A task holds all that is particular to an environment, or to a family of them."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import gymnasium
import numpy as np
from numpy.typing import NDArray

from rl_dropout.envs.chart import Chart, own_chart
from rl_dropout.errors import UserError
from rl_dropout.tables.learned_rows import LearnedRows, Overlap

if TYPE_CHECKING:
    import pygame

Env = gymnasium.Env[Any, Any]
Info = dict[str, Any]


def wrappers_of(env: Env) -> list[Env]:
    """From the outermost in, with the environment itself last."""
    layers = [env]
    while isinstance(layers[-1], gymnasium.Wrapper):
        layers.append(layers[-1].env)
    return layers


class WholeLog(NamedTuple):
    observations: Iterable[Any]
    actions: NDArray[Any]
    rewards: NDArray[Any]
    rows: LearnedRows


class SharedArena(Protocol):
    """One world that several agents act in at once. It never ends."""

    sights: Any  # Each agent's observation.

    def start(self, rng: np.random.Generator, agents: int) -> None: ...

    def step(self, rng: np.random.Generator, actions: Sequence[int]) -> list[tuple[float, Info]]:
        """Each agent's reward and info."""


# As the setting `fixed`: a log's own policy, and a table's best single action.
LOGGED, BEST_ACTION = "logged", "best-action"
DECISION = "table_decision"  # In `info`: a table's own observation, action and checksum.
DEFAULT_POLICIES = ("thompson", "epsilon-greedy", "coin-flips", "count", "noveld")


class Task:
    """The plain task, which an unknown environment gets. Others override what they know better."""

    id_prefixes: ClassVar[tuple[str, ...]] = ()  # Of the ids that are this task's,
    modules: ClassVar[tuple[str, ...]] = ()  # and the modules or packages of their classes.
    arguments: ClassVar[Mapping[str, Any]] = {}  # For `gymnasium.make`, when preprocessing.
    config: ClassVar[str] = "general"  # The default config, by its name in configs/,
    defaults: ClassVar[Mapping[str, Any]] = {}  # and the settings that override it.
    metric: ClassVar[str] = "exploring"  # What a study is judged on by default,
    policies: ClassVar[tuple[str, ...]] = DEFAULT_POLICIES  # and its default arms.
    counters: ClassVar[Mapping[str, str]] = {}  # Keys of `info` to total, with their colours.
    action_names: ClassVar[Sequence[str]] = ()
    reward_sources: ClassVar[Sequence[str]] = ()  # The names of info["reward_sources"],
    about_the_sources: ClassVar[str] = ""  # and what a report says of them.
    names_actions: ClassVar[bool] = False  # So `fixed` may be an action's name.
    is_endless: ClassVar[bool] = False  # Without a time limit it has no episodes.
    # Only a task that can be solved has a name for its puzzle. It takes a `size` argument.
    puzzle: ClassVar[str] = ""
    episode_budget = 0  # Episodes after which a puzzle counts as not solved.

    def __init__(self, env: Env) -> None:
        self.env = env
        self.time_limit: int = (env.spec and env.spec.max_episode_steps) or 0
        self.step: Callable[[Any], Any] = env.step
        # For a task that may have no outcome for an action. That episode then never took place.
        self.rejects: Callable[[Any], bool] | None = None

    @classmethod
    def register(cls) -> None:
        """Make its ids known to Gymnasium, or say what to install."""

    @classmethod
    def has_id(cls, env_id: str) -> bool:
        return env_id.startswith(cls.id_prefixes)

    @classmethod
    def preprocessed(cls, env: Env) -> Env:
        return env

    @classmethod
    def references(cls, arguments: Mapping[str, Any]) -> tuple[str, ...]:
        """The fixed arms that stand beside those of any study."""
        return ()

    def start_run(self, fixed: object) -> None:
        """Called once, when a run has made the environment."""
        if fixed in (LOGGED, BEST_ACTION):
            raise UserError(f"fixed = {fixed!r} is for tables only.")

    def read_by(self, schema: Mapping[str, Any]) -> None:
        """Give the observations that a saved agent of a table knows."""

    def allow_for(self, learned: LearnedRows) -> None:
        """A trained agent plays, which has `learned` some rows."""

    def overlap(self, is_held_out: bool) -> Overlap:
        """Of this side of a table with the rows that the agent learned elsewhere."""
        return Overlap.NONE

    @property
    def schema(self) -> dict[str, Any] | None:
        """How a table's rows become its observations."""
        return None

    @property
    def rows(self) -> int:
        """If it deals a table's rows, how many. A new one's unit is then `row` in `info`."""
        return 0

    @property
    def doubt(self) -> float:
        """An error of the mean reward of those rows that they do not show. It may be infinite."""
        return 0.0

    @property
    def facts(self) -> dict[str, str]:
        """For a run's summary. A report gives any "inputs", "split", "limits" and "assumes"."""
        return {}

    def whole_log(self) -> WholeLog | None:
        """If it replays a log: every row that may train."""
        return None

    def is_success(self, reward: float, terminated: bool, info: Info) -> bool | None:
        """From an episode's last step. None if the task does not say what success is."""
        return None

    @property
    def reference_score(self) -> float | None:
        """The return of a good agent. None if arguments or wrappers may have changed the task."""
        spec = self.env.spec
        usual = spec and gymnasium.registry.get(spec.id)
        if not spec or not usual or spec.max_episode_steps != usual.max_episode_steps:
            return None
        changed = {
            name
            for name, value in spec.kwargs.items()
            if repr(value) != repr(usual.kwargs.get(name))
        }
        reshaped = any("Reward" in wrapper.name for wrapper in spec.additional_wrappers)
        return None if reshaped or changed - {"render_mode"} else spec.reward_threshold

    @functools.cached_property
    def chart(self) -> Chart | None:
        """Where a state lies, if the environment or its task says."""
        return own_chart(self.env) or self.usual_chart()

    def usual_chart(self) -> Chart | None:
        return None

    @property
    def data_digest(self) -> str:
        """Changes with the data that the environment reads, if the task knows what that is."""
        return ""

    def hold_out(self, trained_in: Env) -> None:
        """Turn this copy of the environment into the one that the greedy policy is scored in."""

    def is_bad_episode(self, last_info: Info) -> bool:
        return False

    def is_solved(self, bad_episodes: int, episodes: int) -> bool:
        return False

    @property
    def can_snapshot(self) -> bool:
        """If not, a resumed run replays the actions of its unfinished episode."""
        return False

    def snapshot(self) -> dict[str, Any]:
        raise NotImplementedError

    def restore(self, snapshot: dict[str, Any]) -> None:
        raise NotImplementedError

    def shared_arena(self) -> SharedArena:
        raise UserError("Only the Forage world, without a time limit, can hold several agents.")

    def picture(self, size: tuple[int, int]) -> "pygame.Surface":
        """The environment as it is now, as large as fits in `size`."""
        from rl_dropout.envs.drawing import fitted  # pygame loads only when something is drawn.

        return fitted(np.asarray(self.env.render()), size)
