"""The running figures of one agent: its rewards, its episodes, and what its task counts."""

import array
import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rl_dropout.envs.task import Task
from rl_dropout.errors import UserError
from rl_dropout.learning.types import Transition
from rl_dropout.storage.logs import INFO, UNUSABLE, WINDOW
from rl_dropout.storage.rows import RowScores
from rl_dropout.training.environments import counts_whole_games

FEWEST_EPISODES = 10  # `episode_return` reaches further back if the window holds fewer.

_SAVED = (
    *("step", "episodes", "bad_episodes", "episodes_to_solve", "total_reward", "has_cost"),
    *("knows_success", "reports_returns", "episode_start", "return_so_far", "said_success"),
    *("regret", "totals", "episode_totals", "unusable"),
)


class Tracker:
    def __init__(
        self,
        task: Task,
        learns_from: int = 0,
        track: Sequence[str] = (),
        is_greedy: Callable[[Any, int], bool] = lambda observation, action: True,
    ) -> None:
        """An episode that starts before step `learns_from` can be good only by luck."""
        self.task, self._learns_from, self._is_greedy = task, learns_from, is_greedy
        self._track = tuple(dict.fromkeys(track))
        self.totals: dict[str, float] = {}  # Of the tracked keys that `info` has had,
        self.episode_totals: dict[str, float] = {}  # and the same in this episode.
        self.unusable: dict[str, int] = {}  # By key: the steps on which it was no number.
        self.step = self.episodes = self.bad_episodes = self.episode_start = 0
        self.total_reward = self.return_so_far = 0.0
        self.counters = dict.fromkeys(task.counters, 0)
        self.episodes_to_solve: int | None = None
        self.rewards: deque[float] = deque(maxlen=WINDOW)
        self._sources = array.array("d")  # The latest rewards' parts, end to end.
        # For each recent episode: the step at which it ended, its return and any success.
        self.returns: deque[tuple[int, float, bool | None]] = deque()
        self.regret: float | None = None  # The total, if the environment gives any.
        self.has_cost = False  # Whether any reward was negative.
        self.said_success: bool | None = None  # This episode's latest word on it.
        self.knows_success = self.reports_returns = False
        self._expects_reports = counts_whole_games(task.env)
        self.ended: dict[str, float] | None = None  # The episode that the last step ended.
        self._has_rows, self._rows = bool(task.rows), array.array("d")
        self.abandon_episode()

    def abandon_episode(self) -> None:
        self.episode_start, self.return_so_far, self.said_success = self.step, 0.0, None
        self.episode_totals = dict.fromkeys(self._track, 0.0)
        could_solve = not self.episodes_to_solve and self.task.is_solved(
            self.bad_episodes, self.episodes + 1
        )
        # Its observations and actions, if this episode could solve the puzzle.
        self._path: list[tuple[Any, int]] | None = [] if could_solve else None

    def record(self, transition: Transition) -> None:
        reward, info = transition.reward, transition.info
        self.step += 1
        self.total_reward += reward
        self.return_so_far += reward
        self.rewards.append(reward)
        if reward < 0:
            self.has_cost = True
        if self.task.reward_sources and "reward_sources" in info:
            self._sources.extend(info["reward_sources"])
        if "is_success" in info:
            self.said_success = bool(info["is_success"])
        elif "success" in info and np.size(said := info["success"]) == 1 and said in (0, 1):
            self.said_success = bool(said)
        if "regret" in info and (regret := self._number(info, "regret")) is not None:
            self.regret = (self.regret or 0.0) + regret
        if self._has_rows and "row" in info:
            self._rows.extend((info["row"], reward, info.get("regret", 0.0)))
        for key in self._track:
            if key in info and (value := self._number(info, key)) is not None:
                self.totals[key] = self.totals.get(key, 0.0) + value
                self.episode_totals[key] += value
        if self._path is not None:
            self._path.append((np.array(transition.observation), int(transition.action)))
        for name in self.counters:
            if count := info.get(name):
                self.counters[name] += int(count)
        self.ended = None
        if transition.terminated or transition.truncated:
            self.end_episode(transition)

    def _number(self, info: Mapping[str, Any], key: str) -> float | None:
        try:
            value = float(np.asarray(info[key]).item())
        except (TypeError, ValueError):
            value = math.nan
        if math.isinf(value):  # To skip it would reward the policy that met it.
            raise UserError(f"info[{key!r}] is {value}. Give a finite number, or leave it out.")
        if not math.isnan(value):
            return value
        self.unusable[key] = self.unusable.get(key, 0) + 1
        return None

    def end_episode(self, last: Transition) -> None:
        success = self.said_success
        if success is None:
            success = self.task.is_success(last.reward, last.terminated, last.info)
        self.knows_success = self.knows_success or success is not None
        # RecordEpisodeStatistics gives the return from before any wrappers around it.
        report = last.info.get("episode")
        if isinstance(report, Mapping) and "r" in report:
            self.reports_returns = True
            if np.size(report["r"]) == 1:  # Of several objectives, the reward's own sum stands.
                self.return_so_far = float(np.asarray(report["r"]).item())
        elif self.reports_returns or (self._expects_reports and last.info.get("lives")):
            return  # A wrapper has ended a part of an episode, such as a life.
        self.episodes += 1
        self.returns.append((self.step, self.return_so_far, bool(success)))
        while len(self.returns) > FEWEST_EPISODES and self.returns[0][0] <= self.step - WINDOW:
            self.returns.popleft()
        is_too_early = self.episode_start < self._learns_from
        self.bad_episodes += is_too_early or self.task.is_bad_episode(last.info)
        # The weights change during an episode, so the latest must take all of its actions.
        path = self._path if success and not is_too_early else None
        if path and all(self._is_greedy(*step) for step in path):
            self.episodes_to_solve = self.episodes
        self.ended = {"return": self.return_so_far, "length": self.step - self.episode_start}
        if self.knows_success:
            self.ended["success"] = int(bool(success))
        for key, total in self.episode_totals.items():
            self.ended[INFO + key] = total
        self.abandon_episode()

    @property
    def curve(self) -> str:
        """The figure that leads: the return where there are episodes, else the reward per step."""
        return "episode_return" if self.episodes or self.task.time_limit else "average_reward"

    @property
    def average_reward(self) -> float | None:
        return math.fsum(self.rewards) / len(self.rewards) if self.rewards else None

    @property
    def reward_by_source(self) -> dict[str, float]:
        """The parts of `average_reward`, if the task names any."""
        if not self._sources:
            return {}
        names = self.task.reward_sources
        del self._sources[: -WINDOW * len(names)]
        means = np.array(self._sources).reshape(-1, len(names)).mean(axis=0)
        return dict(zip(names, means.tolist(), strict=True))

    @property
    def usual_length(self) -> float:
        return self.episode_start / max(self.episodes, 1)

    @property
    def episode_return(self) -> float | None:
        if self.episodes and self.step - self.episode_start > max(WINDOW, 5 * self.usual_length):
            return self.return_so_far  # The agent is stuck, or no longer fails: say what it earns.
        returns = [value for _, value, _ in self.returns]
        return math.fsum(returns) / len(returns) if returns else None

    @property
    def success(self) -> float | None:
        """The share of the episodes behind `episode_return`."""
        known = [success for _, _, success in self.returns if success is not None]
        return sum(known) / len(known) if self.knows_success and known else None

    @property
    def row_scores(self) -> RowScores:
        steps = np.array(self._rows).reshape(-1, 3)
        return RowScores(steps, self.task.doubt if len(steps) else math.inf)

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {}
        if self.curve == "episode_return":
            summary |= {"episode_return": self.episode_return, "episodes": self.episodes}
        if self.knows_success:
            summary["success"] = self.success
        summary["average_reward"] = self.average_reward
        if self.regret is not None and math.isfinite(self.regret):
            summary["regret"] = self.regret
        if self._has_rows:
            summary |= self.task.facts | {"new_rows": len(self.row_scores.steps)}
        if self.task.puzzle:
            summary["episodes_to_solve"] = self.episodes_to_solve
        summary |= self.unusable_columns()
        return summary | {INFO + key: total for key, total in self.totals.items()}

    def unusable_columns(self) -> dict[str, int]:
        return {UNUSABLE + key: self.unusable[key] for key in self._track if key in self.unusable}

    def cautions(self) -> list[str]:
        """An environment whose "regret" is never a number means something else by it."""
        unseen = [key for key in self._track if key not in self.totals]
        return [f"info[{key!r}] was never a number, so it counts as 0." for key in unseen] + [
            f"info[{key!r}] was no finite number on {count:,} of its steps, which count as 0."
            for key, count in self.unusable.items()
            if key in self.totals or (key == "regret" and self.regret is not None)
        ]

    def state_dict(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in (*_SAVED, "counters")}
        sources = self._sources[-WINDOW * len(self.task.reward_sources) :]
        state |= {"rows": np.array(self._rows), "sources": np.array(sources), "path": self._path}
        return state | {"rewards": list(self.rewards), "returns": list(self.returns)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in _SAVED})
        self._rows, self._path = array.array("d", state["rows"]), state.get("path")
        self._sources = array.array("d", state["sources"])
        self.counters = {name: state["counters"][name] for name in self.counters}
        self.rewards, self.returns = deque(state["rewards"], WINDOW), deque(state["returns"])
