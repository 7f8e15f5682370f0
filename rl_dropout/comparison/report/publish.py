"""Writing all of a comparison's files."""

import base64
import html
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.best_agent import keep_best_agent
from rl_dropout.comparison.evidence import Evidence
from rl_dropout.comparison.report import tables
from rl_dropout.comparison.report.cautions import cautions
from rl_dropout.comparison.report.coverage import write_coverage
from rl_dropout.comparison.report.curves import log_bands, write_curves
from rl_dropout.comparison.report.diagnostics import write_diagnostics
from rl_dropout.comparison.report.markup import (
    Rows,
    html_table,
    latex,
    markdown,
    one_line,
    write_csv,
    write_report,
)
from rl_dropout.comparison.report.verdict import answer, verdict
from rl_dropout.config.user_code import is_object, name_of, recorded
from rl_dropout.files import write_text
from rl_dropout.storage.study_folder import (
    COVERAGE,
    CURVES,
    DIAGNOSTICS,
    GAPS,
    OVERVIEW,
    PAPER_TABLE,
    REPORT,
    RESULTS,
    WINNER,
)

_FIGURES = {
    "ranks": "Figures are interquartile means over seeds, and counts to a goal are medians.",
    "mean": "Figures are means over seeds.",
}
_INTERVALS = "Their 95% intervals are Student's t on the bootstrap's standard error."
_METHOD = (
    "A final policy is scored without exploring, on fresh seeds. A run that failed ranks last, "
    "and in a mean counts with the worst score. On each question, a winner must beat every policy "
    "that is left, in two-sided tests that share 5% among the looks. Where two policies' scores "
    "rise and fall together over the seeds, they are compared seed by seed. All of this holds for "
    "these learners' settings. Others could change the leader, which --tune-learner checks."
)
_TESTS = {
    "ranks": "The test is Mann-Whitney's. Brunner and Munzel's must agree, and so must the means.",
    "mean": "The test is Welch's.",
}


@dataclass(frozen=True)
class Answer:
    decision: str  # "winner", "equal", "undecided" or "nothing learned".
    best: list[str]  # The leader, and any that are not beaten.


@dataclass(frozen=True)
class Comparison:
    """What a study found. The folder holds the report, the figures and the runs."""

    folder: Path
    verdict: str
    table: Rows  # Every metric; the first row is the header.
    results: list[dict[str, Any]]  # A row for each run, as in results.csv.
    notes: list[str]  # Failed, diverged and shorter runs, and other cautions.
    summary: Rows = ()  # The figures behind the answers.
    # By metric: while learning, of the final policy, and by any other that decides. That is first.
    answers: dict[str, Answer] = field(default_factory=dict)
    gaps: list[dict[str, Any]] = field(default_factory=list)  # As in gaps.csv.

    @property
    def decision(self) -> str:
        return next(iter(self.answers.values())).decision

    @property
    def best(self) -> list[str]:
        return next(iter(self.answers.values())).best

    def _repr_html_(self) -> str:
        lines = [*self.verdict.splitlines(), *(f"Note: {note}" for note in self.notes)]
        parts = [
            *(f"<p>{html.escape(line)}</p>" for line in lines),
            html_table(self.summary or self.table),
        ]
        for picture in (self.folder / OVERVIEW, self.folder / CURVES):
            if picture.exists():
                encoded = base64.b64encode(picture.read_bytes()).decode()
                parts.append(f'<img alt="{picture.stem}" src="data:image/png;base64,{encoded}">')
        # MathJax 2 and 3 would take a name's dollar signs for a formula's.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def publish(
    analysis: Analysis, out: Path, notes: Sequence[str], tuning: Mapping[str, Rows], may_play: bool
) -> Comparison:
    """`tuning` holds tables by their headings. `may_play` allows running the environment."""
    found = verdict(analysis, keep_best_agent(analysis, out, may_play))
    summary, table = tables.answers_table(analysis), tables.full_table(analysis)
    tracked = [analysis.ask(metric) for metric in analysis.metrics.values() if metric.key]
    gaps = tables.gap_rows(analysis, [*analysis.questions.values(), *tracked])
    notes, differences = [*notes, *cautions(analysis)], tables.differences_table(analysis)
    env, results = _environment(analysis), tables.result_rows(analysis)
    write_curves(analysis, env, out)
    write_diagnostics(analysis, env, out)
    write_coverage(analysis, env, out)
    log_bands(analysis, out)
    _write_winner(analysis, out / WINNER)
    sections = {
        "Results": f"{markdown(summary)}\n\n![Learning curves and final policies]({CURVES})",
        "Every metric": f"(k/n) says how many runs got there.\n\n{markdown(table)}",
        "Diagnostics": f"![What each policy logged]({DIAGNOSTICS})",
        "Coverage": f"![Where each policy went]({COVERAGE})" if (out / COVERAGE).exists() else "",
        "Settings that differ": markdown(differences) if len(differences) > 1 else "None.",
        **{heading: markdown(rows) for heading, rows in tuning.items() if rows},
    }
    comparison = Comparison(out, "\n".join(found), table, results, notes, summary, gaps=gaps)
    return write_comparison(comparison, analysis, env, sections, _METHOD)


def write_comparison(
    comparison: Comparison, analysis: Evidence, env: str, sections: Mapping[str, str], method: str
) -> Comparison:
    """The report and the tables. Returns the comparison with its answers."""
    out, judge = comparison.folder, analysis.study.judge
    sections = {
        **sections,
        "Probability of improvement": "The chance that a run of the row's policy beats a run of "
        "the column's, on the deciding metric."
        f"\n\n{markdown(tables.improvement_table(analysis.deciding))}",
        "Method": f"{_FIGURES[judge]} {_INTERVALS} {method} {_TESTS[judge]}",
    }
    found = comparison.verdict.splitlines()
    write_report(out / REPORT, f"Comparison on {env}", found, comparison.notes, sections)
    rows, bold = tables.paper_table(analysis)
    caption = f"{env}. {_FIGURES[judge]} {_INTERVALS} Bold leads, or is practically equal."
    caption += " The report says which leads are significant."
    write_text(out / PAPER_TABLE, latex(rows, caption, bold))
    write_csv(out / RESULTS, comparison.results)
    write_csv(out / GAPS, comparison.gaps, tables.GAP_COLUMNS)
    answers = {
        name: Answer(question.decision.kind, question.decision.best)
        for name, question in analysis.questions.items()
    }
    return replace(comparison, answers=answers)


def _environment(analysis: Analysis) -> str:
    """Its name, with its arguments if all arms share them."""
    config = next(iter(analysis.configs.values()))
    given = recorded(config.env_kwargs) if analysis.shares_an_environment else {}
    arguments = ", ".join(
        f"{name} = {str(value).rpartition('/')[2]}" for name, value in given.items()
    )
    return name_of(config.env) + (f" ({textwrap.shorten(arguments, 50)})" if given else "")


def _write_winner(analysis: Analysis, path: Path) -> None:
    decision = analysis.deciding.decision
    leader = decision.ranking[0]
    if not analysis.whole[leader]:
        path.unlink(missing_ok=True)
        return
    config = analysis.whole[leader][0].config
    comments = [f"The leader, {leader}. Train it with: train-agent --config {WINNER}"]
    if config.is_fixed:
        comments = [f"The leader, {leader}, is fixed, so there is nothing to train."]
    if decision.kind != "winner":
        comments += ["Its lead is not significant.", answer(analysis, analysis.deciding)]
    if objects := [f"{name}=..." for name, value in config.flat().items() if is_object(value)]:
        call = f'rl_dropout.train("{WINNER}", {", ".join(objects)})'
        comments.append(f"A file cannot hold Python objects, so pass them again: {call}")
    write_text(path, "".join(f"# {one_line(line)}\n" for line in comments) + config.toml())
