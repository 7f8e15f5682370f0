"""What a gap may be credited to, where arms differ in more than a rule for choosing actions."""

import math
from collections.abc import Sequence

from rl_dropout.comparison.analysis import Analysis
from rl_dropout.comparison.evidence import Evidence
from rl_dropout.comparison.report.blocks import Rows
from rl_dropout.comparison.report.markup import listed
from rl_dropout.config.identity import differences
from rl_dropout.config.tree import SETTINGS, Config

_OF_THE_LEARNER = {name for name, (section, _) in SETTINGS.items() if section == "learning"} | {
    *("network", "hidden", "input_weight_std", "layer_norm"),
    *("scale_observations", "scale_from", "history", "memory"),
}


def with_explorers(rows: Rows, analyses: Sequence[Evidence]) -> list[list[str]]:
    """A table whose rows begin with an arm's name gets a column, if any arm has an explorer."""
    if not (shares := _graph_shares(analyses)):
        return list(map(list, rows))
    cells = {arm: "yes" if math.isnan(s) else f"{s:.0%} by graph" for arm, s in shares.items()}
    header, *body = rows
    return [[*header, "Explorer"], *([*row, cells.get(row[0], "")] for row in body)]


def marked(arm: str, analysis: Evidence) -> str:
    """Its name, for a figure."""
    return f"{arm} + explorer" if analysis.graph_steps(arm) else arm


def attribution(analyses: Sequence[Analysis]) -> list[str]:
    """For the analyses of one study: one, or one for each task or size."""
    of_each = [say(each) for say in (_of_learners, _of_contenders) for each in analyses]
    return list(filter(None, [_of_explorers(analyses), *dict.fromkeys(of_each)]))


def _of_contenders(analysis: Analysis) -> str:
    if not (own := analysis.contenders):
        return ""
    return (
        "This compares whole learners at equal steps, so a gap may not be due to exploring. Our "
        f"settings do not reach {listed(own)}, but learner_kwargs do."
    )


def _configs(analyses: Sequence[Analysis]) -> dict[str, Config]:
    return {arm: each.configs[arm] for each in analyses for arm in each.dqns}


def _graph_shares(analyses: Sequence[Evidence]) -> dict[str, float]:
    """For each arm with an explorer, of the steps that it chose. NaN if none were counted."""
    shares = {}
    for arm in dict.fromkeys(arm for each in analyses for arm in each.names):
        if counts := [steps for each in analyses if (steps := each.graph_steps(arm))]:
            by_graph, chosen = map(sum, zip(*counts, strict=True))
            shares[arm] = by_graph / chosen if chosen else math.nan
    return shares


def _of_explorers(analyses: Sequence[Analysis]) -> str:
    configs = _configs(analyses)
    if not (driven := [arm for arm, config in configs.items() if config.has_explorer]):
        return ""
    text = f"{listed(driven)} {'have' if driven[1:] else 'has'} an explorer."
    shares = _graph_shares(analyses)
    if steered := [arm for arm, share in shares.items() if share > 0]:
        by_graph = listed([f"{shares[arm]:.0%} for {arm}" for arm in steered])
        text += f" Of its steps, a graph (a table of the states seen) chose {by_graph}."
    if without := [arm for arm in configs if arm not in driven]:
        text += (
            f" A gap from {listed(without, 'or')} shows what the whole explorer does, and not "
            "that its kind of novelty helps."
        )
        if not any(configs[arm].is_placebo for arm in driven):
            text += " To test that, add the policy placebo."
    if steered and (unsteered := [arm for arm, share in shares.items() if share == 0]):
        text += f" A gap from {listed(unsteered, 'or')}, with no graph, may be the graph's doing."
    return text


def _of_learners(analysis: Analysis) -> str:
    if not (configs := {arm: analysis.configs[arm] for arm in analysis.dqns}):
        return ""

    def departures(usual: Config) -> dict[str, list[str]]:
        found = {arm: differences(usual, each).keys() for arm, each in configs.items()}
        return {arm: sorted(own) for arm in found if (own := found[arm] & _OF_THE_LEARNER)}

    # Departures are from the learner that most arms share, and at a tie from the baseline's.
    in_order = sorted(configs, key=lambda arm: arm != analysis.baseline)
    if not (own := min((departures(configs[arm]) for arm in in_order), key=len)):
        return ""
    each = "; ".join(f"{arm} has its own {listed(names)}" for arm, names in own.items())
    return f"The learners differ, so a gap may not be due to exploring: {each}."
