"""`compare-agents`"""

import argparse
import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

from rl_dropout.cli.command import Parser, command
from rl_dropout.cli.flags import EXPLAIN, FIXED, add_flag, add_setting_flags, given_settings
from rl_dropout.comparison.settings import STUDY_KEYS, Study
from rl_dropout.comparison.workers.starting import early_workers
from rl_dropout.errors import UserError
from rl_dropout.files import quoted
from rl_dropout.resources import cores

WIDTH = 100
LEARNERS = "an arm for each of another library's, as module:name, such as stable_baselines3:PPO"


def _parser() -> Parser:
    parser = Parser(
        prog="compare-agents",
        usage="compare-agents [RUN ... | --policies NAME ... | --config NAME_OR_FILE] [options]",
        description="Train several policies on the same seeds, or take existing runs or scores, "
        "and report which is better. The same command again resumes. Settings apply to every arm.",
    )
    add = parser.add_argument
    add("runs", nargs="*", metavar="RUN", help="folders of runs or logs, or a file of scores")
    add("--tag", default="", help="the scalar to read from TensorBoard's events")
    add("--policies", nargs="+", metavar="NAME", help="an arm for each; also module:Class")
    add("--fixed", nargs="+", default=[], dest="rules", metavar="RULE", help=FIXED)
    add("--learners", nargs="+", default=[], metavar="NAME", help=LEARNERS)
    add("--envs", nargs="+", metavar="ID", help="compare over several environments")
    add("--config", metavar="NAME_OR_FILE", help="a name from configs/, or TOML with [arms.NAME]")
    add("--workers", type=int, metavar="N", help="runs at a time [one for each core]")
    add("--ray", metavar="ADDRESS", help="run on this Ray cluster: host:port, or auto")
    add("--out", metavar="DIR", help="the study's folder [named after it, under runs/]")
    add("--explain", action="store_true", help=EXPLAIN)
    study = parser.add_argument_group("study")
    for field in dataclasses.fields(Study):
        add_flag(study, field)
    add_setting_flags(parser, without={"policy", "fixed", "learner"})
    return parser


def _explain(parsed: argparse.Namespace, study: dict[str, Any]) -> None:
    from rl_dropout.comparison.compare import plan_study
    from rl_dropout.config.notices import explanation
    from rl_dropout.storage.upgrades import read_config

    if parsed.runs:
        raise UserError("--explain is for a new study. A run's settings are in its config.toml.")
    file, settings = read_config(parsed.config), given_settings(parsed)
    plans = plan_study(
        file,
        parsed.policies,
        None,
        parsed.rules,
        parsed.learners,
        parsed.envs,
        study,
        settings,
        is_local=True,
    )
    for task, plan in plans.items():
        for arm in plan.arms:
            sweep = [f"# Its sweep tries {name} = {values}" for name, values in arm.sweep.items()]
            title = f"# {arm.name} on {task}" if task else f"# {arm.name}"
            print(title, explanation(arm.resolved), *sweep, "", sep="\n")
        for note in plan.notes:
            print(f"# {note}")


@command
def main(arguments: Sequence[str] | None) -> int:
    parsed = _parser().parse(arguments)
    trains_here = not (parsed.explain or parsed.runs or parsed.ray)
    with early_workers(min(parsed.workers or cores(), 2) if trains_here else 0):
        return _compare(parsed)


def _compare(parsed: argparse.Namespace) -> int:
    from rich.console import Console

    from rl_dropout.comparison.compare import compare
    from rl_dropout.comparison.report.render import terminal
    from rl_dropout.storage.run_folder import BEST
    from rl_dropout.storage.study_folder import PAGE

    study = {name: value for name, value in vars(parsed).items() if name in STUDY_KEYS}
    if parsed.explain:
        _explain(parsed, study)
        return 0
    comparison = compare(
        parsed.config,
        policies=parsed.policies,
        fixed=parsed.rules,
        learners=parsed.learners,
        envs=parsed.envs,
        runs=parsed.runs or None,
        tag=parsed.tag,
        out=parsed.out,
        workers=parsed.workers,
        ray=parsed.ray,
        **study,
        **given_settings(parsed),
    )
    console = Console(width=min(Console().width, WIDTH) if sys.stdout.isatty() else WIDTH)
    folder, next_steps = quoted(comparison.folder), ""
    if any("steps" in row for row in comparison.results):  # Scores from elsewhere have no runs.
        next_steps = f"Next: tensorboard --logdir {folder}"
    if (comparison.folder / BEST).exists() and comparison.decision != "nothing learned":
        next_steps += f", or export-agent {folder} agent.pt2 for {comparison.best_agent}"
    print(terminal(comparison.report, console, comparison.folder / PAGE, next_steps))
    return int(any(row["status"] == "failed" for row in comparison.results))
