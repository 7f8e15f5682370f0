"""A puzzle at growing sizes: a comparison at each, for the arms that solved the size before."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rl_dropout import figures
from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.plan import PlannedArm
from rl_dropout.comparison.report.attribution import attribution, marked, with_explorers
from rl_dropout.comparison.report.blocks import (
    Items,
    Picture,
    Report,
    Section,
    Table,
    Text,
    opening,
)
from rl_dropout.comparison.report.markup import write_csv
from rl_dropout.comparison.report.panels import style
from rl_dropout.comparison.report.publish import Comparison
from rl_dropout.comparison.report.render import write_report
from rl_dropout.comparison.report.tables import censored_median
from rl_dropout.comparison.runner import StudyRunner
from rl_dropout.comparison.statistics import Doubles
from rl_dropout.config.user_code import short_name
from rl_dropout.palette import COLOURS
from rl_dropout.storage.study_folder import CURVES, REPORT, RESULTS


def at_size(arm: PlannedArm, size: int) -> PlannedArm:
    return arm.changed(
        lambda each: each.changed(env_kwargs=each.config.env_kwargs | {"size": size})
    )


def _median(counts: Doubles) -> float:
    return float(np.median(counts)) if len(counts) else math.inf


def climb(
    runner: StudyRunner, arms: Sequence[PlannedArm], out: Path, notes: list[str]
) -> Comparison:
    sizes, baseline = sorted(set(runner.study.sizes)), runner.study.baseline
    settled = runner.settle(arms, out)
    env = short_name(arms[0].config.env)
    episodes: dict[str, dict[int, Doubles]] = {arm.name: {} for arm in arms}
    results: list[dict[str, Any]] = []
    analyses: list[Analysis] = []
    notes, verdicts = [*notes, *settled], {}
    for size in sizes:
        if not arms:
            break
        is_in = any(arm.name == baseline for arm in arms)
        study = dataclasses.replace(runner.study, baseline=baseline if is_in else "")
        analysis, rung = dataclasses.replace(runner, study=study).run(
            [at_size(arm, size) for arm in arms], out / f"size-{size}", [], f"size {size}"
        )
        if not analyses or (arms[1:] and rung.decision != "nothing learned"):
            first = analyses[0].baseline if analyses else analysis.baseline
            is_out = analysis.baseline != first
            advice = f"{first} drops out earlier. Of the rest, at" if is_out else "At"
            advice += f" size {size}: {rung.advice}"
        analyses.append(analysis)
        results += [{"size": size} | row for row in rung.results]
        notes += [f"Size {size}: {note}" for note in rung.notes]
        verdicts[f"Size {size}: {rung.verdict.splitlines()[0]}"] = f"size-{size}/{REPORT}"
        for arm in arms:
            rows = [row for row in rung.results if row["arm"] == arm.name]
            counts = [
                row.get("episodes_to_solve") or math.inf
                for row in rows
                if row["status"] != "failed"
            ]
            episodes[arm.name][size] = np.array(counts)
        arms = [arm for arm in arms if math.isfinite(_median(episodes[arm.name][size]))]

    table = [["Arm", *(f"Size {size}" for size in sizes)]] + [
        [name, *(censored_median(runs[n], "solved") if n in runs else "" for n in sizes)]
        for name, runs in episodes.items()
    ]
    table = with_explorers(table, analyses)
    solved = {
        name: {size: median for size in runs if math.isfinite(median := _median(runs[size]))}
        for name, runs in episodes.items()
    }
    verdict = "Largest size solved on most seeds: " + ", ".join(
        f"{name} {max(medians, default='none')}" for name, medians in solved.items()
    )
    lines = [f"{verdict}.", *attribution(analyses)]
    _draw(env, episodes, solved, sizes, analyses[0], out)
    about = (
        "Medians over seeds, with how many seeds solved the size. A policy is dropped after the "
        "first size that it does not solve on most seeds."
    )
    picture = Picture(out / CURVES, "Episodes to solve against size.")
    sections = [
        opening(advice, lines[:1], [], lines[1:], notes),
        Section("Results", [picture, Text(about), Table(table)]),
        Section("Each size", [Items([*verdicts], links=verdicts)]),
        runner.recipe.section(),
    ]
    report = Report(f"Episodes to solve {env}", sections)
    write_report(report, out)
    write_csv(out / RESULTS, results)
    found: dict[str, Any] = {"verdict": "\n".join(lines), "table": table, "summary": table}
    found |= {"advice": advice, "report": report}
    return dataclasses.replace(rung, folder=out, results=results, notes=notes, **found)


def _draw(
    env: str,
    episodes: dict[str, dict[int, Doubles]],
    solved: dict[str, dict[int, float]],
    sizes: list[int],
    analysis: Analysis,
    out: Path,
) -> None:
    title = f"{env}: median and single seeds (× is a seed that did not solve it)"
    axes = figures.new_axes(title, "Size N", "Episodes to solve")
    every = np.concatenate([counts for runs in episodes.values() for counts in runs.values()])
    finite = every[np.isfinite(every)]
    ceiling = 2 * finite.max(initial=2000)
    axes.set(yscale="log", ylim=(0.5 * finite.min(initial=100), 2.2 * ceiling), xticks=sizes)
    span = np.linspace(sizes[0] - 1, sizes[-1] + 1)
    axes.plot(span, 2.0**span, ":", color="0.3", label="$2^N$, as for dithering")
    room = 0.4 * min(np.diff(sizes), default=1)  # For the arms to stand side by side at a size.
    for index, (name, runs) in enumerate(episodes.items()):
        line, shift = style(index), (index / len(episodes) - 0.5) * room
        medians = [size + shift for size in solved[name]], list(solved[name].values())
        label = figures.plain(marked(name, analysis))
        axes.plot(*medians, marker="os"[index // len(COLOURS) % 2], label=label, **line)
        for size, counts in runs.items():
            unsolved = ceiling * 2 ** (np.arange(np.isinf(counts).sum()) / max(len(counts), 1))
            for heights, marker in ((counts[np.isfinite(counts)], "."), (unsolved, "x")):
                places = np.full(len(heights), size + shift)
                axes.plot(places, heights, marker, color=line["color"], alpha=0.6, markersize=5)
    figures.save_with_legend(axes, out / CURVES)
