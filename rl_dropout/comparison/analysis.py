"""From the arms' runs to figures for each run, curves for each arm, and questions."""

import dataclasses
import functools
import math
import sys

import numpy as np

from rl_dropout.comparison.decision import ROUNDING
from rl_dropout.comparison.evidence import Band, Evidence
from rl_dropout.comparison.floor import Floor, floor_of, has_learned
from rl_dropout.comparison.metrics import METRICS, Metric, Scope, tracked_key, tracked_metrics
from rl_dropout.comparison.question import Question
from rl_dropout.comparison.row_errors import RowErrors
from rl_dropout.comparison.settings import Study
from rl_dropout.comparison.statistics import Doubles
from rl_dropout.config.identity import differences
from rl_dropout.config.layers import Table
from rl_dropout.config.user_code import short_name
from rl_dropout.envs.task import LOGGED
from rl_dropout.envs.tasks import task_named
from rl_dropout.errors import UserError
from rl_dropout.storage.logs import LOG_EVERY, UNUSABLE
from rl_dropout.storage.stored_run import StoredRun

_OF_THE_WORLD = {"env", "env_kwargs", "evaluation_env_kwargs"}


class Analysis(Evidence):
    def __init__(
        self,
        arms: dict[str, list[StoredRun]],
        study: Study,
        random: StoredRun | None = None,
        learner: Table | None = None,
    ) -> None:
        """`random` is a run of random play. Without one, the arms' burn-ins are the floor.

        `learner` is what tuning chose for all arms.
        """
        self.arms, self.study, self.random, self.learner = arms, study, random, learner or {}
        self.configs = {name: runs[0].config for name, runs in arms.items()}
        self.learners = [name for name, config in self.configs.items() if not config.is_fixed]
        self.dqns = [name for name, config in self.configs.items() if config.is_dqn]
        self.contenders = [arm for arm in self.learners if arm not in self.dqns]
        fixed = [arm for arm in arms if arm not in self.learners]
        fixed.sort(key=lambda arm: self.configs[arm].fixed != LOGGED)
        usual = [arm for arm in self.dqns if self.configs[arm].policy == "epsilon-greedy"]
        self.baseline = study.baseline or next(iter([*fixed, *usual, *arms]))
        self.whole = {name: [run for run in arms[name] if not run.failure] for name in arms}
        self._runs = runs = [run for runs in self.whole.values() for run in runs]
        self.curve = "episode_return" if any(run.has_episodes for run in runs) else "average_reward"
        # A rule that was given as a Policy has no greedy score of its own.
        self._unscored = {
            run.folder
            for each in self.whole.values()
            if all(run.summary.get("ignores_q") for run in each)
            for run in each
        }
        self.tracked = [
            key
            for key in dict.fromkeys(next(iter(self.configs.values())).track)
            if all(key in run.config.track for run in runs)
        ]
        self.longest = max((run.steps for run in runs), default=0)
        self.shorter = _shorter(runs)
        # On a table, a row that comes again can be remembered, which says nothing of new ones.
        new_rows = [run.summary.get("new_rows", math.inf) for run in runs if run.can_judge(False)]
        self._new_rows: int = min(new_rows, default=sys.maxsize)
        self.bands = self.bands_of(self.curve)
        self.scope = self._scope(runs)
        self.coverage_tells = any(map(_coverage_tells, runs))

        tracked = [each for key in self.tracked for each in tracked_metrics(key, study.metric)]
        self.metrics = {m.name: m for m in (*METRICS.values(), *tracked) if _applies(m, runs)}
        if math.isinf(self.scope.threshold):  # No arm has a curve.
            del self.metrics["steps_to_threshold"]
        task = task_named(next(iter(self.configs.values())).env)
        self.is_endless = task.is_endless
        options = ("episodes_to_solve", task.metric, "exploring")
        learning = next(self.metrics[name] for name in options if name in self.metrics)
        # On a dated table, learning is of the past, and only the final policy speaks of today.
        is_dated = self.facts("time") and "greedy" in self.metrics
        usual_choice = METRICS["greedy"] if is_dated else learning
        self.metric = usual_choice if study.metric == "auto" else self._chosen_metric()
        self._asked: dict[str, Question] = {}
        self.deciding, self.while_learning = self.ask(self.metric), self.ask(learning)
        self.final = self.ask(METRICS["greedy"]) if "greedy" in self.metrics else None
        # By default, tuning must not see the rows that the final policy is scored on.
        self.for_tuning = self.while_learning if study.metric == "auto" else self.deciding
        # What a single agent is judged on: the user's metric, if that is of the final policy.
        self.of_agents = self.deciding if self.metric.is_evaluated else self.final

    @property
    def questions(self) -> dict[str, Question]:
        name = self.metric.name if self.study.metric == "auto" else self.study.metric
        usual = filter(None, [self.while_learning, self.final])
        return {name: self.deciding} | {each.metric.name: each for each in usual}

    @property
    def curve_in_words(self) -> str:
        return "reward a row" if self.facts("kind_of_table") else super().curve_in_words

    @property
    def burn_in(self) -> int:
        return min((self.configs[arm].burn_in for arm in self.learners), default=0)

    def runs_of(self, arm: str) -> tuple[int, int]:
        return len(self.whole[arm]), len(self.arms[arm])

    def graph_steps(self, arm: str) -> tuple[int, int] | None:
        if arm not in self.configs or not self.configs[arm].has_explorer:
            return None
        by_graph, chosen = (
            sum(run.summary.get(name, 0) for run in self.whole[arm])
            for name in ("graph_steps", "explorer_steps")
        )
        return by_graph, chosen

    def floor(self, unit: str) -> Floor | None:
        return self.floors.get(unit)

    def facts(self, name: str) -> list[str]:
        """The different things that the runs' task says of itself under this name."""
        return list(dict.fromkeys(run.summary[name] for run in self._runs if name in run.summary))

    def _chosen_metric(self) -> Metric:
        name, key = self.study.metric, tracked_key(self.study.metric)
        metric = tracked_metrics(key, name)[1] if key else METRICS[name]
        if self._runs and metric.name not in self.metrics:
            env, needed = short_name(self._runs[0].config.env), key or metric.needs
            some = "Some of these" if key else "These"
            raise UserError(f"{some} runs have no {needed} in {env}. Choose another metric.")
        for run in self._runs if key else ():
            require_numbers(key, run)
        return metric

    def _scope(self, runs: list[StoredRun]) -> Scope:
        """If any run fell short, all are measured over what all reached."""
        last_step = min(run.steps for run in runs) if self.shorter else self.longest
        last_step = min(last_step, self._new_rows)
        unsolved = [run for run in self.shorter if not run.summary.get("episodes_to_solve")]
        episodes = [run.summary.get("episodes", math.inf) for run in unsolved]
        first, last = self.study.window or (0, last_step)
        window = first if first < last_step else 0, min(last, last_step)
        shortest = min(min((run.steps for run in runs), default=0), self._new_rows)
        last_episode = min(episodes, default=math.inf)
        return Scope(self.curve, window, last_step, shortest, last_episode, self._level())

    def _level(self) -> float:
        """The study's own; else nine tenths of the way from the curves' bottom to the best end."""
        if self.study.threshold is not None:
            return float(self.study.threshold)
        curves = [band.middle for band in self.bands.values() if len(band.middle)]
        if not curves:
            return math.inf
        bottom, top = min(curve.min() for curve in curves), max(curve[-1] for curve in curves)
        return float(f"{bottom + 0.9 * (top - bottom):.3g}")

    def figure(self, run: StoredRun, metric: Metric) -> float:
        """One run's value of a metric: NaN if unknown, and infinite if it never got there."""
        is_unknown = run.failure or (metric.is_evaluated and run.folder in self._unscored)
        is_unknown = is_unknown or not run.can_judge(metric.is_evaluated)
        return math.nan if is_unknown else metric.measure(run, self.scope)

    def figures(self, arm: str, metric: Metric) -> Doubles:
        values = np.array([self.figure(run, metric) for run in self.arms[arm]])
        return np.compress(~np.isnan(values), values)

    def ask(self, metric: Metric) -> Question:
        if metric.name not in self._asked:
            by_seed = {arm: self._scores_by_seed(arm, metric) for arm in self.arms}
            scores = np.concatenate(list(by_seed.values()))
            # The user's margin is in the units of the metric that decides.
            is_alike = metric.unit == self.metric.unit == "curve"
            margin = self.study.margin if is_alike or metric.name == self.metric.name else None
            self._asked[metric.name] = Question(
                metric,
                dataclasses.replace(self.study, margin=margin),
                by_seed,
                self._worst(metric, scores),
                self._limits(metric, metric.direction * scores),
                self.random_level(metric),
                [arm for arm in self.arms if self._has_learned(arm, metric)],
                RowErrors(self.whole, metric, self.scope),
                _share_seeds(self.arms),
                [arm for arm, runs in self.arms.items() if _is_broken(runs)],
            )
        return self._asked[metric.name]

    def _scores_by_seed(self, arm: str, metric: Metric) -> Doubles:
        """A run that diverged or crashed ranks last: its own choices may have led there.

        An arm that only ever crashed is more likely broken than bad, and gets no score.
        """
        runs = self.arms[arm]
        scores = np.array([metric.direction * self.figure(run, metric) for run in runs])
        can_judge = all(run.can_judge(metric.is_evaluated) for run in runs)
        if not can_judge or (metric.unit == "cells" and not self.coverage_tells):
            return np.full(len(runs), math.nan)
        is_unscored = np.isnan(scores).all() and self.whole[arm]
        if metric.is_ranked and not (_is_broken(runs) or is_unscored):
            scores[[bool(run.failure) for run in runs]] = -math.inf
        return scores

    def _worst(self, metric: Metric, scores: Doubles) -> float:
        known = scores.tolist()
        if metric.goal == "solved":
            known += [-run.summary.get("episodes", 0) for run in self._runs]
        elif metric.goal:
            known.append(-self.scope.last_step)
        elif (random := self.random_level(metric)) is not None:
            known.append(metric.direction * random)
        return float(min(filter(math.isfinite, known), default=0))

    def bands_of(self, column: str) -> dict[str, Band]:
        limits = self._extreme_rewards if column == self.curve else (0, math.inf)
        return {
            name: _band(runs, column, self._new_rows, limits)
            for name, runs in self.whole.items()
            if runs and all(run.can_judge(is_evaluated=False) for run in runs)
        }

    def _limits(self, metric: Metric, figures: Doubles) -> tuple[float, float]:
        """Where intervals end. For rewards, at the worst and the best episode or row of any log."""
        if metric.unit == "curve":
            # An episode that never ended can lie beyond all that did, and has no bound.
            (low, high), known = self._extreme_rewards, figures[np.isfinite(figures)]
            slack = ROUNDING * max(abs(low), abs(high))
            is_below, is_above = (known < low - slack).any(), (known > high + slack).any()
            return -math.inf if is_below else low, math.inf if is_above else high
        if metric.unit == "cells":
            return 0, max(
                (run.summary.get("most_cells", math.inf) for run in self._runs), default=0
            )
        if metric.key and (figures[np.isfinite(figures)] < 0).any():
            return -math.inf, math.inf
        return (0, 1) if metric.unit == "success" else (0, math.inf)

    @functools.cached_property
    def _extreme_rewards(self) -> tuple[float, float]:
        seen = [np.array([run.summary.get(f"greedy_{self.curve}") for run in self._runs], float)]
        for run in self._runs:
            rows = np.diff([0, *run.metrics["total_reward"]]) / np.diff([0, *run.metrics["step"]])
            has_episodes = self.curve == "episode_return"
            seen += [run.heights(self.curve), run.episodes["return"] if has_episodes else rows]
        every = np.concatenate(seen)
        every = every[np.isfinite(every)]
        return (every.min(), every.max()) if len(every) else (-math.inf, math.inf)

    @functools.cached_property
    def shares_an_environment(self) -> bool:
        configs = list(self.configs.values())
        return all(not differences(configs[0], each).keys() & _OF_THE_WORLD for each in configs)

    @property
    def is_of_a_log(self) -> bool:
        """Its own policy is then the one to beat, and a short replay says little of random play."""
        return "log" in self.facts("kind_of_table")

    @functools.cached_property
    def floors(self) -> dict[str, Floor | None]:
        """By the unit of a metric, and turned as its scores are."""
        if self.is_of_a_log or not self.shares_an_environment:
            return {}
        runs = [self.random] if self.random and not self.random.failure else self._runs
        outcomes = [run.samples(self.curve, 0, run.steps) for run in self._runs]
        best = np.concatenate([[], *outcomes]).max(initial=-math.inf)
        return {
            "curve": floor_of(runs, self.curve, best),
            "success": floor_of(runs, "success", 1),
            "regret": floor_of(runs, "regret", 0, -self.scope.shortest),
        }

    def floor_under(self, metric: Metric) -> Floor | None:
        return None if self._is_held_out(metric) else self.floors.get(metric.unit)

    def _is_held_out(self, metric: Metric) -> bool:
        """Random play is not measured in a held-out environment."""
        return metric.is_evaluated and any(run.config.evaluation_env_kwargs for run in self._runs)

    def random_level(self, metric: Metric) -> float | None:
        """What random play scores, where that is known."""
        if floor := self.floor_under(metric):
            return metric.direction * floor.level
        random, is_held_out = self.random, self._is_held_out(metric)
        if not random or random.failure or is_held_out or not self.floors:
            return None
        if metric.key:
            return random.tracked_between(metric.key, self.curve, 0, random.steps)
        is_long_enough = metric.unit == "cells" and random.steps >= self.scope.shortest
        return self.figure(random, metric) if is_long_enough else None

    def _has_learned(self, arm: str, metric: Metric) -> bool:
        """False only if it is known that the arm has not."""
        figures = functools.partial(self.figures, arm)
        return not self._runs or has_learned(
            self.whole[arm], figures, metric, self.floors, self.curve
        )


def require_numbers(key: str, run: StoredRun) -> None:
    """Of a key that decides. To count a NaN as 0 would reward the policy that gave it."""
    if count := run.summary.get(UNUSABLE + key):
        raise UserError(
            f"info[{key!r}] decides the study, but was NaN or no number on {count:,.0f} steps of "
            f"{run.folder}. Give a number on those steps, or leave the key out where it is 0."
        )


def _is_broken(runs: list[StoredRun]) -> bool:
    return all(run.failure and run.failure.status == "failed" for run in runs)


def _share_seeds(arms: dict[str, list[StoredRun]]) -> bool:
    """As far as each arm goes."""
    seeds = [[run.config.seed for run in runs] for runs in arms.values()]
    longest = max(seeds, key=len)
    return all(each == longest[: len(each)] for each in seeds)


def _applies(metric: Metric, runs: list[StoredRun]) -> bool:
    if metric.name == "greedy" and any(run.rows_for(is_evaluated=True) for run in runs):
        return True  # Also if the log can judge none of them.
    return not metric.needs or any(metric.needs in run.summary for run in runs)


def _coverage_tells(run: StoredRun) -> bool:
    """Not if resets find the cells, if nearly every step is in a new one, or if there is one."""
    is_between = 1 < run.summary.get("coverage", 0) <= 0.9 * run.steps
    return is_between and not run.summary.get("coverage_counts_resets")


def _shorter(runs: list[StoredRun]) -> list[StoredRun]:
    """Those that had less than the others. Runs that end by their episodes differ by design."""
    most_steps = max((run.steps for run in runs), default=0)
    most_episodes = max((run.config.max_episodes for run in runs), default=0)

    def ended_by_design(run: StoredRun) -> bool:
        if not run.is_finished or run.steps == run.config.steps:
            return False
        is_solved = run.config.until_solved and run.summary.get("episodes_to_solve")
        return bool(is_solved) or run.config.max_episodes == most_episodes

    by_episodes = any(map(ended_by_design, runs))
    return [
        run
        for run in runs
        if not ended_by_design(run)
        and (run.steps < most_steps or (by_episodes and not run.is_finished))
    ]


def _band(runs: list[StoredRun], curve: str, last: float, limits: tuple[float, float]) -> Band:
    """An arm's curve, as far as its shortest run goes."""
    steps = min((run.metrics["step"] for run in runs), key=len)
    steps = steps[steps <= max(last, LOG_EVERY)]
    rows = np.empty(0, int)
    if len(steps):
        spread = np.geomspace(1, len(steps), 250), np.linspace(1, len(steps), 100)
        rows = np.unique(np.concatenate(spread).round().astype(int)) - 1
    return Band.of(steps[rows], np.array([run.heights(curve)[rows] for run in runs]), limits)
