"""What the winner's final policy does differently from the baseline's."""

import contextlib
from pathlib import Path

import numpy as np

from rl_dropout.comparison import replays
from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.report.blocks import Block, Picture, Section, Table, Text
from rl_dropout.comparison.report.recommendation import challenger
from rl_dropout.comparison.report.tables import RANDOM_PLAY, cell, with_interval
from rl_dropout.envs.tasks import task_named
from rl_dropout.storage.logs import SOURCE
from rl_dropout.storage.stored_run import StoredRun
from rl_dropout.storage.study_folder import RECORDING


def behaviour(analysis: Analysis, out: Path, may_play: bool) -> list[Section]:
    """Where the baseline leads, this is of the best other arm. No section if there is none."""
    (out / RECORDING).unlink(missing_ok=True)
    question, baseline = analysis.of_agents or analysis.deciding, analysis.baseline
    arm = challenger(question.decision, baseline, analysis.deciding.decision)
    if not (arm and analysis.whole[arm] and analysis.whole[baseline]):
        return []
    blocks = [*_actions(analysis, arm), *_tracked(analysis, arm), *_sources(analysis)]
    if may_play and analysis.shares_an_environment and (pair := _usual_pair(analysis, arm)):
        blocks = [
            *_agreement(*pair, arm, baseline),
            *blocks,
            *_recording(*pair, arm, baseline, out),
        ]
    return [Section(f"What {arm} does differently from {baseline}", blocks)] if blocks else []


def _usual_pair(analysis: Analysis, arm: str) -> tuple[StoredRun, StoredRun] | None:
    """The arm's median run, and the baseline's of that seed. Only ours can be loaded again."""
    question, theirs = analysis.of_agents, analysis.whole[analysis.baseline]
    if not question or {arm, analysis.baseline} & set(analysis.contenders):
        return None
    by_seed = {run.config.seed: run for run in theirs}
    scored = [
        (score, run)
        for score, run in zip(question.by_seed[arm], analysis.arms[arm], strict=True)
        if run.config.seed in by_seed and not (run.failure or np.isnan(score))
    ]
    if not scored or not len(question.scores(analysis.baseline)):
        return None
    _, run = sorted(scored, key=lambda pair: pair[0])[len(scored) // 2]
    return run, by_seed[run.config.seed]


def _agreement(ours: StoredRun, theirs: StoredRun, arm: str, baseline: str) -> list[Block]:
    try:
        agreed = replays.agreements(ours, theirs)
    except Exception as error:  # The user's code must not cost them the report.
        return [Text(f"They could not be played again ({type(error).__name__}: {error}).")]
    if not agreed:
        return []
    cases = "held-out rows" if ours.rows_for(is_evaluated=True) else f"steps that {arm} took"
    text = f"They choose the same action on {np.mean(agreed):.0%} of {len(agreed):,} {cases}."
    return [Text(f"{text} That is for seed {ours.config.seed}, the median run of {arm}.")]


def _recording(
    ours: StoredRun, theirs: StoredRun, arm: str, baseline: str, out: Path
) -> list[Block]:
    with contextlib.suppress(Exception):  # Most worlds of a user's own cannot be drawn.
        replays.record(ours, theirs, out / RECORDING)
        caption = f"Left: {arm}. Right: {baseline}. The final policies of seed {ours.config.seed}."
        return [Picture(out / RECORDING, caption)]
    return []


def _actions(analysis: Analysis, arm: str) -> list[Block]:
    """Over the evaluations of every seed."""
    pair = arm, analysis.baseline
    shares = [[run.summary.get("final_actions") for run in analysis.whole[each]] for each in pair]
    if not all(all(runs) for runs in shares) or not analysis.of_agents:
        return []
    if not all(len(analysis.of_agents.scores(each)) for each in pair):
        return []
    taken = dict.fromkeys(name for runs in shares for run in runs for name in run or ())
    known = [name for names in analysis.facts("actions") for name in names.splitlines()]
    rows = [
        [name, *(f"{np.mean([(run or {}).get(name, 0) for run in runs]):.0%}" for runs in shares)]
        for name in dict.fromkeys([*(name for name in known if name in taken), *taken])
    ]
    return [Table([["Share of actions", *pair], *rows])]


def _tracked(analysis: Analysis, arm: str) -> list[Block]:
    rows = [["With the final policy", arm, analysis.baseline, "Gap"]]
    for metric in analysis.metrics.values():
        if metric.key and metric.is_evaluated:
            question = analysis.ask(metric)
            gap = question.gap(arm, analysis.baseline)
            shown = with_interval(gap, sign="+") if np.isfinite(gap.centre) else "n/a"
            figures = [cell(question, each) for each in (arm, analysis.baseline)]
            rows.append([analysis.scope.fill(metric.in_words), *figures, shown])
    return [Table(rows)] if rows[1:] else []


def _sources(analysis: Analysis) -> list[Block]:
    task = task_named(analysis.configs[analysis.baseline].env)
    groups = analysis.whole | ({RANDOM_PLAY: [analysis.random]} if analysis.random else {})
    rows = [["Reward a step", *task.reward_sources, "In all"]]
    for name, runs in groups.items():
        parts = [_in_last_quarter(runs, SOURCE + source) for source in task.reward_sources]
        if parts and np.isfinite(parts).all():
            rows.append([name, *(f"{part:+z.3f}" for part in (*parts, sum(parts)))])
    text = f"Where the reward came from, in the last quarter of training. {task.about_the_sources}"
    return [Text(text), Table(rows)] if rows[1:] else []


def _in_last_quarter(runs: list[StoredRun], column: str) -> float:
    logs = [run.metrics.get(column, np.array([np.nan])) for run in runs if not run.failure]
    return float(np.mean([log[len(log) * 3 // 4 :].mean() for log in logs])) if logs else np.nan
