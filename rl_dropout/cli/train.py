"""`train-agent`"""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rl_dropout.cli.command import Parser, command
from rl_dropout.cli.flags import EXPLAIN, add_setting_flags, given_settings
from rl_dropout.config.tree import CODE_SETTINGS, Config
from rl_dropout.config.user_code import name_of, names_module
from rl_dropout.errors import UserError
from rl_dropout.files import quoted

if TYPE_CHECKING:
    from rl_dropout.agent.controller import Statistics
    from rl_dropout.training.run import Run


def _parser() -> Parser:
    parser = Parser(
        prog="train-agent",
        usage="train-agent [--policy NAME] [--env ID] [--config NAME_OR_FILE] [options]",
        description="Train a DQN with one exploration policy. Flags override the config.",
    )
    parser.add_argument("--config", metavar="NAME_OR_FILE", help="a name from configs/, or TOML")
    parser.add_argument("--out", metavar="DIR", help="the run's folder [a new one under runs/]")
    parser.add_argument("--resume", metavar="DIR", help="continue a run; --steps extends it")
    parser.add_argument("--render", action="store_true", help="watch the agent as it learns")
    parser.add_argument(
        "--trust", action="store_true", help="import the modules that a copied run names"
    )
    parser.add_argument("--explain", action="store_true", help=EXPLAIN)
    add_setting_flags(parser)
    return parser


@command
def main(arguments: Sequence[str] | None) -> None:
    parsed = _parser().parse(arguments)
    from rl_dropout.training.progress import train_with_bar
    from rl_dropout.training.train import open_session

    if parsed.explain:
        print(_explained(parsed.config, given_settings(parsed), parsed.resume))
        return
    if parsed.render:
        from rl_dropout.display import require_display
        from rl_dropout.viewer import shows, window

        require_display("Train without --render, then use watch-agent RUN --record out.gif.")
    settings = given_settings(parsed)
    with open_session(
        parsed.config, settings, parsed.out, parsed.resume, parsed.trust, parsed.render
    ) as session:
        run = session.lead
        config, statistics = run.config, run.agent.statistics
        resumed = f", from step {run.tracker.step:,}" if parsed.resume else ""
        print(
            f"Training {config.name} on {name_of(config.env)}: device "
            f"{statistics.device}, backend {statistics.backend}, folder {run.folder.path}{resumed} "
            f"({statistics.device} {_why_that_device(config, statistics)})",
            flush=True,
        )
        facts = run.tracker.task.facts
        said = [*map(facts.get, ["inputs", "assumes", "limits"]), run.agent.grid]
        for fact in filter(None, said):
            print(fact, flush=True)
        if run.is_finished:
            print("This run has already finished.")
        elif parsed.render:
            scene, stop = shows.training_scene(session), session.stop_request
            window.show(scene, 1000, should_stop=lambda: stop.signal_number)
        else:
            train_with_bar(session, is_shown=True)

    is_judged = not run.tracker.task.rows or math.isfinite(run.tracker.row_scores.doubt)
    print(describe(session.summaries[0], is_judged))
    print(f"The curve is in {run.folder.figure}. Next:", *_next_commands(run), sep="\n  ")


def _why_that_device(config: Config, statistics: "Statistics") -> str:
    if config.is_fixed:
        return "as nothing is learned"
    if config.has_own_learner:
        return "for the environment; the learner chooses its own"
    if config.device != "auto" or config.backend == "compiled":
        return "as asked"
    if need := statistics.need_for_gpu:
        return f"for {need}" if statistics.device == "cuda" else f"as there is no GPU for {need}"
    return "for a small network"


def _explained(config: str | None, settings: dict[str, Any], resume: str | None) -> str:
    from rl_dropout.config.notices import explanation, notices
    from rl_dropout.config.resolve import resolve
    from rl_dropout.storage.run_folder import CONFIG
    from rl_dropout.storage.upgrades import read_config

    if resume:
        raise UserError(f"A resumed run keeps its settings. They are in its {CONFIG}.")
    resolved = resolve(read_config(config), settings)
    return "\n".join([explanation(resolved), *(f"# {notice}" for notice in notices(resolved))])


def _next_commands(run: "Run") -> Iterator[str]:
    config, path = run.config, run.folder.path
    folder = quoted(path)
    if config.has_own_learner:
        yield f"tensorboard --logdir {folder}"
        return
    if "rgb_array" in run.tracker.task.env.metadata.get("render_modes", ()):
        imports = any(names_module(config.flat()[name]) for name in CODE_SETTINGS)
        yield f"watch-agent {folder} --trust" if imports else f"watch-agent {folder}"
    yield f"tensorboard --logdir {'runs' if path.parts[:1] == ('runs',) else folder}"
    if not run.is_finished:
        yield f"train-agent --resume {folder}"
    elif run.tracker.step == config.steps:
        yield f"train-agent --resume {folder} --steps {2 * config.steps}"


def describe(summary: dict[str, Any], is_judged: bool) -> str:
    curve = "episode_return" if "episode_return" in summary else "average_reward"
    figures = {"exploring": summary[curve] if is_judged else None}
    figures["greedy"] = summary.get(f"greedy_{curve}")
    scores = ", ".join(f"{value:.3f} {how}" for how, value in figures.items() if value is not None)
    text = (
        f"{curve.replace('_', ' ').capitalize()} after {summary['steps']:,} steps: "
        f"{scores or ('no episode has ended' if is_judged else 'no figure')} "
        f"({summary['steps_per_second']:,.0f} steps/s)."
    )
    if "regret" in summary:
        text += f" The total regret is {summary['regret']:,.1f}."
    if summary.get("greedy_success") is not None:
        text += f" The greedy policy succeeds in {summary['greedy_success']:.0%} of episodes."
    if curve == "episode_return" and summary.get("greedy_episode_return", 0) is None:
        text += " The greedy policy has no return, as one of its episodes would not end."
    if "episodes_to_solve" in summary:
        solved = summary["episodes_to_solve"]
        unsolved = f" Unsolved after {summary.get('episodes', 0):,} episodes."
        text += f" Solved in {solved:,} episodes." if solved else unsolved
    return text
