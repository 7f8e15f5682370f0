"""A comparison in words and tables: `report.md` and `results.csv`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.report import figures as charts
from rl_dropout.comparison.report.markup import Rows, escaped, markdown, write_csv
from rl_dropout.comparison.statistics import (
    Doubles,
    can_tell,
    interquartile_mean,
    interval,
    probability_of_improvement,
)
from rl_dropout.config.tree import PLACEMENT
from rl_dropout.config.user_code import name_of, recorded
from rl_dropout.files import write_text

REPORT, RESULTS = "report.md", "results.csv"

_METHOD = (
    "Figures are interquartile means over seeds, ± a 95% interval (Student's t on the bootstrap's "
    "standard error); steps and episodes are medians, where a run that never got there counts "
    "as last. Exploring and last quarter are what the agent earned in training. Greedy scores the "
    "final weights on fresh seeds. Each arm is tested against the baseline on the deciding metric "
    "alone, by a two-sided Mann-Whitney test with Holm's correction at 5%. There a diverged run "
    "ranks last, and a run that failed for another reason is left out."
)


@dataclass(frozen=True)
class Comparison:
    """What a study found. The folder holds the report, the figure and the runs."""

    folder: Path
    verdict: str
    table: Rows  # As in the report; the first row is the header.
    results: list[dict[str, Any]]  # A row for each run, as in results.csv.
    notes: list[str]  # Failed, diverged and shorter runs, and other cautions.


def estimate(values: Doubles) -> str:
    if not len(values):
        return "n/a"
    centre, (low, high) = interquartile_mean(values), interval(values)
    digits = 3 if abs(centre) < 10 else 1
    margin = f" ± {(high - low) / 2:,.{digits}f}" if len(values) > 1 else ""
    return f"{centre:,.{digits}f}{margin}"


def censored_median(values: Doubles, verb: str) -> str:
    if not len(values):
        return "n/a"
    median = np.median(values)
    reached = f"{np.isfinite(values).sum()}/{len(values)}"
    return f"{median:,.0f} ({reached})" if math.isfinite(median) else f"not {verb} ({reached})"


def _summary_table(analysis: Analysis) -> Rows:
    is_deep_sea = analysis.is_deep_sea
    reach = "Episodes to solve" if is_deep_sea else f"Steps to {analysis.threshold:g}"
    rows = [["Arm", "Runs", "Exploring", "Last quarter", "Greedy", reach, "Seconds a run"]]
    for arm, runs in analysis.arms.items():
        whole, seconds = len(analysis.whole[arm]), analysis.figures(arm, "seconds")
        counted = analysis.figures(
            arm, "episodes_to_solve" if is_deep_sea else "steps_to_threshold"
        )
        rows.append([
            arm,
            str(whole) if whole == len(runs) else f"{whole} of {len(runs)}",
            *(estimate(analysis.figures(arm, name)) for name in ("exploring", "final", "greedy")),
            censored_median(counted, "solved" if is_deep_sea else "reached"),
            f"{np.median(seconds):,.1f}" if len(seconds) else "n/a",
        ])  # fmt: skip
    return rows


def _improvement_table(analysis: Analysis) -> Rows:
    scores = {arm: analysis.scores(arm) for arm in analysis.arms}

    def cell(ours: str, theirs: str) -> str:
        is_known = ours != theirs and len(scores[ours]) and len(scores[theirs])
        return f"{probability_of_improvement(scores[ours], scores[theirs]):.2f}" if is_known else ""

    return [["", *scores], *([ours, *(cell(ours, theirs) for theirs in scores)] for ours in scores)]


def _differences_table(analysis: Analysis) -> Rows:
    settings = {arm: recorded(runs[0].config.flat()) for arm, runs in analysis.arms.items()}
    rows = [["Setting", *settings]]
    for name in settings[analysis.baseline]:
        values = [str(arm[name]) for arm in settings.values()]
        if len(set(values)) > 1 and name not in PLACEMENT | {"seed"}:
            rows.append([name, *values])
    return rows


def _metric_in_words(analysis: Analysis) -> str:
    what = analysis.curve.replace("_", " ")
    return {
        "exploring": "{} while exploring, over steps {:,} to {:,}".format(what, *analysis.window),
        "final": f"{what} while exploring, over the last quarter of the run",
        "greedy": f"the greedy policy's {what}",
        "steps_to_threshold": f"steps to reach an {what} of {analysis.threshold:g}",
        "episodes_to_solve": "episodes to solve",
    }[analysis.metric]


def _verdict(analysis: Analysis) -> list[str]:
    baseline, findings = analysis.baseline, analysis.findings
    if not findings:
        return ["There is only one arm, so there is nothing to compare."]
    needed = next(n for n in range(2, 100) if can_tell(n, n, len(findings)))
    sentences = [f"Judged on {_metric_in_words(analysis)}:"]
    for arm, (finding, p_value) in findings.items():
        p = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
        sentences.append({
            "better": f"{arm} is better than {baseline} ({p}).",
            "worse": f"{arm} is worse than {baseline} ({p}).",
            "unclear": f"No clear difference between {arm} and {baseline} ({p}).",
            "too few": f"Too few seeds to tell {arm} from {baseline}: use at least {needed}.",
        }[finding])  # fmt: skip
    return sentences


def _cautions(analysis: Analysis) -> list[str]:
    notes = []
    for arm, runs in analysis.arms.items():
        for run in runs:
            label = f"{arm}, seed {run.config.seed} ({run.folder}),"
            if run.failure:
                notes.append(f"{label} {run.failure.status}: {run.failure.cause}")
            elif run.steps < analysis.longest and not analysis.ends_by_design:
                notes.append(f"{label} is shorter: {run.steps:,} of {analysis.longest:,} steps.")
            elif math.isnan(analysis.figure(run, analysis.metric)):
                notes.append(
                    f"{label} ended too soon to have the deciding metric, and is left out."
                )
    if analysis.horizon < analysis.longest:
        notes.append(
            f"Exploring and last quarter cover the first {analysis.horizon:,} steps of every run. "
            "Greedy scores come from each run's own end."
        )
    if analysis.study.window and analysis.window != analysis.study.window:
        notes.append("The runs end before the study's window does, so all their steps are used.")
    if any(row[0] in ("env", "env_kwargs") for row in _differences_table(analysis)):
        notes.append("The arms use different environments, so their rewards may not be comparable.")
    return notes


def _results(analysis: Analysis) -> list[dict[str, Any]]:
    metrics = ["exploring", "final", "greedy", "steps_to_threshold", "steps", "seconds"]
    metrics[4:4] = ["episodes_to_solve"] * analysis.is_deep_sea
    return [
        {"arm": arm, "seed": run.config.seed, "status": run.failure.status if run.failure else "ok"}
        | {name: v if math.isfinite(v := analysis.figure(run, name)) else None for name in metrics}
        | {"folder": str(run.folder), "error": run.failure.cause if run.failure else ""}
        for arm, runs in analysis.arms.items()
        for run in runs
    ]


def publish(analysis: Analysis, out: Path, notes: Sequence[str], tuning: Rows = ()) -> Comparison:
    verdict, table, results = _verdict(analysis), _summary_table(analysis), _results(analysis)
    notes = [*notes, *_cautions(analysis)]
    differences = _differences_table(analysis)
    env = name_of(analysis.arms[analysis.baseline][0].config.env)
    sections = {
        "Verdict": "\n\n".join(map(escaped, verdict)),
        "Cautions": "\n".join(f"- Note: {escaped(note)}" for note in notes),
        "Results": f"Rewards are the {analysis.curve.replace('_', ' ')}. Exploring covers steps "
        f"{analysis.window[0]:,} to {analysis.window[1]:,}. (k/n) says how many runs got there."
        f"\n\n{markdown(table)}\n\n![Learning curves]({charts.CURVES})",
        "Probability of improvement": "The chance that a run of the row's arm beats a run of the "
        f"column's, on the deciding metric.\n\n{markdown(_improvement_table(analysis))}",
        "Settings that differ": markdown(differences) if len(differences) > 1 else "None.",
        "Tuning": markdown(tuning) if tuning else "",
        "Method": _METHOD,
    }
    body = "".join(f"\n## {title}\n\n{text}\n" for title, text in sections.items() if text)
    write_text(out / REPORT, f"# Comparison on {escaped(env)}\n{body}")
    write_csv(out / RESULTS, results)
    charts.draw_curves(analysis, env, out)
    charts.log_bands(analysis, out)
    return Comparison(out, "\n".join(verdict), table, results, notes)
