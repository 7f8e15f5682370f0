"""A comparison in words and tables: `report.md` and `results.csv`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.report import figures, tables
from rl_dropout.comparison.report.markup import Rows, escaped, markdown, write_csv
from rl_dropout.comparison.report.verdict import cautions, verdict
from rl_dropout.config.user_code import name_of
from rl_dropout.files import write_text
from rl_dropout.storage.study_folder import CURVES, REPORT, RESULTS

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


def publish(analysis: Analysis, out: Path, notes: Sequence[str], tuning: Rows = ()) -> Comparison:
    found, table, results = (
        verdict(analysis),
        tables.summary_table(analysis),
        tables.result_rows(analysis),
    )
    notes = [*notes, *cautions(analysis)]
    differences, (first, last) = tables.differences_table(analysis), analysis.scope.window
    env = name_of(analysis.arms[analysis.baseline][0].config.env)
    sections = {
        "Verdict": "\n\n".join(map(escaped, found)),
        "Cautions": "\n".join(f"- Note: {escaped(note)}" for note in notes),
        "Results": f"Rewards are the {analysis.curve.replace('_', ' ')}. Exploring covers steps "
        f"{first:,} to {last:,}. (k/n) says how many runs got there."
        f"\n\n{markdown(table)}\n\n![Learning curves]({CURVES})",
        "Probability of improvement": "The chance that a run of the row's arm beats a run of the "
        f"column's, on the deciding metric.\n\n{markdown(tables.improvement_table(analysis))}",
        "Settings that differ": markdown(differences) if len(differences) > 1 else "None.",
        "Tuning": markdown(tuning) if tuning else "",
        "Method": _METHOD,
    }
    body = "".join(f"\n## {title}\n\n{text}\n" for title, text in sections.items() if text)
    write_text(out / REPORT, f"# Comparison on {escaped(env)}\n{body}")
    write_csv(out / RESULTS, results)
    figures.draw_curves(analysis, env, out)
    figures.log_bands(analysis, out)
    return Comparison(out, "\n".join(found), table, results, notes)
