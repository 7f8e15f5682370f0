"""Writing all of a comparison's files."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.best_agent import keep_best_agent
from rl_dropout.comparison.evidence import Evidence
from rl_dropout.comparison.recipe import Recipe
from rl_dropout.comparison.report import tables
from rl_dropout.comparison.report.behaviour import behaviour
from rl_dropout.comparison.report.blocks import (
    Block,
    Items,
    Picture,
    Report,
    Rows,
    Section,
    Table,
    Text,
    opening,
)
from rl_dropout.comparison.report.cautions import cautions, facts
from rl_dropout.comparison.report.coverage import write_coverage
from rl_dropout.comparison.report.curves import log_bands, write_curves
from rl_dropout.comparison.report.diagnostics import write_diagnostics
from rl_dropout.comparison.report.latex import latex
from rl_dropout.comparison.report.markup import one_line, write_csv
from rl_dropout.comparison.report.periods import drift
from rl_dropout.comparison.report.recommendation import successor
from rl_dropout.comparison.report.render import notebook, write_report
from rl_dropout.comparison.report.verdict import (
    Verdict,
    answer,
    gain,
    verdict,
    what_to_do,
)
from rl_dropout.config.user_code import is_object, name_of, recorded
from rl_dropout.files import write_text
from rl_dropout.storage.study_folder import (
    COVERAGE,
    DIAGNOSTICS,
    GAPS,
    PAPER_TABLE,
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
    advice: str = ""  # What to do, in a sentence or two.
    best_agent: str = ""  # The arm and the seed of the agent that was kept, if one was.
    report: Report = field(default=Report("", ()), repr=False, compare=False)

    @property
    def decision(self) -> str:
        return next(iter(self.answers.values())).decision

    @property
    def best(self) -> list[str]:
        return next(iter(self.answers.values())).best

    def _repr_html_(self) -> str:
        return notebook(self.report)


def publish(
    analysis: Analysis,
    out: Path,
    notes: Sequence[str],
    tuning: Mapping[str, Rows],
    recipe: Recipe,
    may_play: bool,
) -> Comparison:
    """`tuning` holds tables by their headings. `may_play` allows running the environment."""
    best = keep_best_agent(analysis, out, may_play)
    found = verdict(analysis, best)
    summary, table = tables.answers_table(analysis), tables.full_table(analysis)
    tracked = [analysis.ask(metric) for metric in analysis.metrics.values() if metric.key]
    gaps = tables.gap_rows(analysis, [*analysis.questions.values(), *tracked])
    notes, differences = [*notes, *cautions(analysis)], tables.differences_table(analysis)
    env, results = _environment(analysis), tables.result_rows(analysis)
    write_diagnostics(analysis, env, out)
    write_coverage(analysis, env, out)
    log_bands(analysis, out)
    _write_winner(analysis, out / WINNER)

    pictures = {DIAGNOSTICS: "What each policy logged.", COVERAGE: "Where each policy went."}
    folded: dict[str, list[Block]] = {
        "Every metric": [Text("(k/n) says how many runs got there."), Table(table)],
        "Diagnostics": [
            Picture(out / f, text) for f, text in pictures.items() if (out / f).exists()
        ],
        "Settings that differ": [Table(differences) if differences[1:] else Text("None.")],
        **{heading: [Table(rows)] for heading, rows in tuning.items() if rows},
    }
    advice = what_to_do(analysis)
    if drift(analysis):
        advice += " The gain drifts over time, so it may not last."
    comparison = Comparison(
        out,
        str(found),
        table,
        results,
        [*notes, *facts(analysis)],
        summary,
        gaps=gaps,
        advice=advice,
        best_agent=f"{best.arm}, seed {best.seed}" if best else "",
    )
    found = found._replace(qualifiers=[*found.qualifiers, *facts(analysis)])
    sections = [
        *leading_sections(comparison, analysis, env, found, notes, _basis(analysis)),
        *behaviour(analysis, out, may_play),
        *(Section(heading, blocks, is_folded=True) for heading, blocks in folded.items()),
    ]
    return write_comparison(comparison, analysis, env, sections, _METHOD, recipe)


def leading_sections(
    comparison: Comparison,
    analysis: Evidence,
    env: str,
    found: Verdict,
    notes: Sequence[str],
    basis: str,
) -> list[Section]:
    """The advice, and then the results. This draws the curves."""
    gains = [gain(analysis), f"{basis} Brackets are 95% intervals."]
    curves = write_curves(analysis, env, comparison.folder)
    return [
        opening(comparison.advice, gains, found.answers, found.qualifiers, notes),
        Section("Results", [curves, Table(comparison.summary), Items([*found.gaps.values()])]),
    ]


def seeds_in_words(*analyses: Evidence) -> str:
    counts = sorted({each.runs_of(arm)[0] for each in analyses for arm in each.names})
    if counts == [1]:
        return "1 run"
    return f"{counts[0]} to {counts[-1]} runs" if counts[1:] else f"{counts[0]} runs"


def _basis(analysis: Analysis) -> str:
    runs = [run for runs in analysis.whole.values() for run in runs]
    held_out = [len(rows.steps) for run in runs if (rows := run.rows_for(is_evaluated=True))]
    text = f"This rests on {seeds_in_words(analysis)} of each policy"
    if held_out:
        return f"{text}, and {max(held_out):,} held-out rows."
    up_to = "up to " * (analysis.scope.shortest < analysis.longest)
    return f"{text}, of {up_to}{analysis.longest:,} steps."


def write_comparison(
    comparison: Comparison,
    analysis: Evidence,
    env: str,
    sections: Sequence[Section],
    method: str,
    recipe: Recipe,
) -> Comparison:
    """The report and the tables. Returns the comparison with its answers and its report."""
    out, judge = comparison.folder, analysis.study.judge
    explained: list[Block] = [
        Text(f"{_FIGURES[judge]} {_INTERVALS} {method} {_TESTS[judge]}"),
        Text(
            "The chance that a run of the row's policy beats a run of the column's, on the "
            "deciding metric:"
        ),
        Table(tables.improvement_table(analysis.deciding)),
    ]
    sections = [*sections, Section("Method", explained, is_folded=True), recipe.section()]
    report = Report(f"Comparison on {env}", sections)
    write_report(report, out)
    rows, bold = tables.paper_table(analysis)
    caption = f"{env}, {seeds_in_words(analysis)} of each policy. {_FIGURES[judge]} {_INTERVALS}"
    caption += " Bold leads, or is practically equal. The report says which leads are significant."
    write_text(out / PAPER_TABLE, latex(rows, caption, bold))
    write_csv(out / RESULTS, comparison.results)
    write_csv(out / GAPS, comparison.gaps, tables.GAP_COLUMNS)
    answers = {
        name: Answer(question.decision.kind, question.decision.best)
        for name, question in analysis.questions.items()
    }
    return replace(comparison, answers=answers, report=report)


def _environment(analysis: Analysis) -> str:
    """Its name, with its arguments if all arms share them."""
    config = next(iter(analysis.configs.values()))
    given = recorded(config.env_kwargs) if analysis.shares_an_environment else {}
    if analysis.facts("kind_of_table") and "data" in given:
        return "a table" if is_object(given["data"]) else Path(given["data"]).name
    arguments = ", ".join(
        f"{name} = {str(value).rpartition('/')[2]}" for name, value in given.items()
    )
    return name_of(config.env) + (f" ({textwrap.shorten(arguments, 50)})" if given else "")


def _write_winner(analysis: Analysis, path: Path) -> None:
    decision = analysis.deciding.decision
    leader = successor(decision, analysis.baseline) or decision.ranking[0]
    if not analysis.whole[leader]:
        path.unlink(missing_ok=True)
        return
    config = analysis.whole[leader][0].config
    comments = [f"The settings of {leader}. Train it with: train-agent --config {WINNER}"]
    if config.is_fixed:
        comments = [f"{leader} is fixed, so there is nothing to train."]
    if decision.kind != "winner":
        comments += [
            "It is not shown to beat every other policy.",
            answer(analysis, analysis.deciding),
        ]
    if objects := [f"{name}=..." for name, value in config.flat().items() if is_object(value)]:
        call = f'rl_dropout.train("{WINNER}", {", ".join(objects)})'
        comments.append(f"A file cannot hold Python objects, so pass them again: {call}")
    write_text(path, "".join(f"# {one_line(line)}\n" for line in comments) + config.toml())
