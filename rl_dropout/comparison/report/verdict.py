"""What a comparison found, and the reasons to doubt it."""

import math
from collections import defaultdict

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.report.tables import differences_table
from rl_dropout.comparison.statistics import can_tell
from rl_dropout.storage.stored_run import StoredRun


def verdict(analysis: Analysis) -> list[str]:
    baseline, findings = analysis.baseline, analysis.findings
    if not findings:
        return ["There is only one arm, so there is nothing to compare."]
    needed = next(n for n in range(2, 100) if can_tell(n, n, len(findings)))
    sentences = [f"Judged on {analysis.scope.fill(analysis.metric.in_words)}:"]
    for arm, (finding, p_value) in findings.items():
        p = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
        wordings = {
            "better": f"{arm} is better than {baseline} ({p}).",
            "worse": f"{arm} is worse than {baseline} ({p}).",
            "unclear": f"No clear difference between {arm} and {baseline} ({p}).",
            "too few": f"Too few seeds to tell {arm} from {baseline}: use at least {needed}.",
        }
        sentences.append(wordings[finding])
    return sentences


def cautions(analysis: Analysis) -> list[str]:
    notes, seeds_by_caution = [], defaultdict(list)
    for arm, runs in analysis.arms.items():
        for run in runs:
            if trouble := _trouble(analysis, run):
                notes.append(f"{arm}, seed {run.config.seed} ({run.folder}), {trouble}")
            for caution in run.provenance.cautions:
                seeds_by_caution[arm, caution].append(str(run.config.seed))
    for (arm, caution), seeds in seeds_by_caution.items():
        notes.append(f"{arm}, {'seeds' if seeds[1:] else 'seed'} {', '.join(seeds)}: {caution}")
    if analysis.shorter:
        notes.append(
            f"Exploring and last quarter cover the first {analysis.scope.last_step:,} steps of "
            "every run. Greedy scores come from each run's own end."
        )
    if analysis.metric.goal == "solved" and math.isfinite(analysis.scope.last_episode):
        notes.append(f"Only the first {analysis.scope.last_episode:,} episodes of each run count.")
    if analysis.study.window and analysis.scope.window != analysis.study.window:
        notes.append("The runs end before the study's window does, so all their steps are used.")
    if any(row[0] in ("env", "env_kwargs") for row in differences_table(analysis)):
        notes.append("The arms use different environments, so their rewards may not be comparable.")
    return notes


def _trouble(analysis: Analysis, run: StoredRun) -> str:
    if run.failure:
        return f"{run.failure.status}: {run.failure.cause}"
    figure, troubles = analysis.figure(run, analysis.metric), []
    if len(lost := run.lost_steps):
        troubles.append(f"has no log of steps {lost[0]:,.0f} to {lost[-1]:,.0f}")
    if any(run is other for other in analysis.shorter):
        if run.steps < analysis.longest:
            troubles.append(f"is shorter: {run.steps:,} of {analysis.longest:,} steps")
        else:
            troubles.append("has not finished")
    if math.isnan(figure):
        troubles.append("lacks the deciding metric, and is left out")
    if figure == -math.inf:
        troubles.append("never ended an episode that was costing reward, and ranks last")
    return "; ".join(troubles) + "." if troubles else ""
