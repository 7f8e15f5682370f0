"""The figures that a run can be judged on. To add one, write it here under `@metric`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rl_dropout.storage.stored_run import StoredRun


@dataclass(frozen=True)
class Scope:
    """What all the runs of one comparison are measured over."""

    curve: str  # "episode_return" or "average_reward"
    window: tuple[int, ...]  # The first and last step of `exploring`.
    last_step: int
    shortest: int  # Less than `last_step` where runs end by their episodes.
    last_episode: float
    threshold: float

    def fill(self, text: str) -> str:
        first, last = self.window
        curve = self.curve.replace("_", " ")
        per = "an episode" if self.curve == "episode_return" else "a step"
        return text.format(
            **vars(self) | {"curve": curve, "first": first, "last": last, "per": per}
        )


Measure = Callable[["StoredRun", Scope], float]


@dataclass(frozen=True)
class Metric:
    name: str
    measure: Measure  # NaN where it is unknown.
    heading: str  # These two are filled in by `Scope.fill`.
    in_words: str
    direction: int  # 1 if more is better, and −1 if less is.
    goal: str  # Of a censored metric, which is infinite for a run that never got there.
    unit: str  # "curve" (a reward or a return), "success", "regret", "cells", "time" or "info".
    needs: str  # A key of the summary, without which a run's task has no such metric.
    is_evaluated: bool = False  # It comes from the greedy policy's evaluation, not from training.
    is_ranked: bool = True  # Of a tracked key, only `--metric` says whether more is better.
    key: str = ""  # Of `info`, if it is a tracked one.


METRICS: dict[str, Metric] = {}


def metric(
    heading: str,
    in_words: str,
    unit: str = "curve",
    goal: str = "",
    needs: str = "",
    is_evaluated: bool = False,
) -> Callable[[Measure], Measure]:
    def register(measure: Measure) -> Measure:
        name, direction = measure.__name__, -1 if goal or unit == "regret" else 1
        fields = heading, in_words, direction, goal, unit, needs, is_evaluated
        METRICS[name] = Metric(name, measure, *fields)
        return measure

    return register


@metric("While learning", "{curve} over steps {first:,} to {last:,}")
def exploring(run: "StoredRun", scope: Scope) -> float:
    return run.mean_between(scope.curve, *scope.window)


@metric("Last quarter", "{curve} over the last quarter of training")
def final(run: "StoredRun", scope: Scope) -> float:
    end = min(run.steps, scope.last_step)
    return run.mean_between(scope.curve, 0.75 * end, end)


@metric("Final policy", "greedy {curve}", needs="greedy_average_reward", is_evaluated=True)
def greedy(run: "StoredRun", scope: Scope) -> float:
    score = run.summary.get(f"greedy_{scope.curve}", math.nan)
    return -math.inf if score is None else float(score)  # An episode that would not end.


@metric("Steps to {threshold:g}", "steps to reach an {curve} of {threshold:g}", "time", "reached")
def steps_to_threshold(run: "StoredRun", scope: Scope) -> float:
    return run.steps_to(scope.curve, scope.threshold, scope.last_step)


@metric("Episodes to solve", "episodes to solve", "time", "solved", needs="episodes_to_solve")
def episodes_to_solve(run: "StoredRun", scope: Scope) -> float:
    if "episodes_to_solve" not in run.summary:  # It was killed.
        return math.nan
    episodes = run.summary["episodes_to_solve"] or math.inf
    return math.inf if episodes > scope.last_episode else float(episodes)


@metric(
    "Success",
    "the share of greedy episodes that succeed",
    "success",
    needs="greedy_success",
    is_evaluated=True,
)
def success(run: "StoredRun", scope: Scope) -> float:
    # Some environments speak of success only when it happens.
    was_asked = "greedy_average_reward" in run.summary and not run.summary.get("success_is_unknown")
    return float(run.summary.get("greedy_success", 0.0 if was_asked else math.nan))


@metric(
    "Coverage", "distinct cells visited in the first {shortest:,} steps", "cells", needs="coverage"
)
def coverage(run: "StoredRun", scope: Scope) -> float:
    return run.coverage_at(scope.shortest)


@metric("Regret", "the total regret of the first {shortest:,} steps", "regret", needs="regret")
def regret(run: "StoredRun", scope: Scope) -> float:
    return run.regret_at(scope.shortest)


def _plain_mean(run: "StoredRun", scope: Scope) -> float:
    if scope.curve != "episode_return":
        return run.mean_between(scope.curve, 0, scope.last_step)
    returns = run.samples(scope.curve, 0, scope.last_step)
    return float(returns.mean()) if len(returns) else math.nan


# Every episode counts alike here, and not every step, so that it adds up to a total.
PLAIN_MEAN = Metric("plain mean", _plain_mean, "", "", 1, "", "curve", "")


def tracked_metrics(key: str, deciding: str) -> tuple[Metric, Metric]:
    """For a key of `info`: in training, and with the final policy, which `deciding` may name."""

    def in_training(run: "StoredRun", scope: Scope) -> float:
        return run.tracked_between(key, scope.curve, *scope.window)

    def at_the_end(run: "StoredRun", scope: Scope) -> float:
        if greedy(run, scope) == -math.inf:  # It ranks last, where there is a ranking.
            return {f"min:{key}": math.inf, f"max:{key}": -math.inf}.get(deciding, math.nan)
        return run.tracked_greedily(key, scope.curve)

    text = key.replace("{", "{{").replace("}", "}}")
    training = Metric(
        name=f"exploring:{key}",
        measure=in_training,
        heading=f"{text} while learning",
        in_words=f"{text} {{per}}",
        direction=1,
        goal="",
        unit="info",
        needs="",
        is_ranked=False,
        key=key,
    )
    return training, replace(
        training,
        name=f"greedy:{key}",
        measure=at_the_end,
        heading=f"{text}, final policy",
        direction=-1 if deciding == f"min:{key}" else 1,
        needs="greedy_average_reward",
        is_evaluated=True,
        is_ranked=tracked_key(deciding) == key,
    )


def tracked_key(metric: str) -> str:
    """The KEY of min:KEY or max:KEY, or nothing."""
    return metric[4:] if metric.startswith(("min:", "max:")) else ""
