"""`watch-agent`"""

import argparse
import os
import shlex
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from rl_dropout.cli.command import Parser, command
from rl_dropout.cli.flags import add_setting_flags, given_settings
from rl_dropout.errors import UserError
from rl_dropout.files import bundled, expanded

if TYPE_CHECKING:
    from rl_dropout.viewer.scene import Scene

RECORDED_STEPS = 600
_WORLD_SETTINGS = {"env", "env_kwargs", "steps", "seed"}


def _parser() -> Parser:
    parser = Parser(
        prog="watch-agent",
        usage="watch-agent [RUN_OR_NAME ... | --race [POLICY ...]] [options]",
        description="Play trained agents, or race untrained ones as they learn in one world. "
        "Trained agents take --env, --env-kwargs, --steps and --seed; a race takes every setting.",
    )
    add = parser.add_argument
    shipped = ", ".join(bundled("agents", ".pt"))
    add("names", nargs="*", metavar="RUN_OR_NAME", help=f"a run, its best.pt, or one of: {shipped}")
    add("--race", action="store_true", help="race policies [thompson epsilon-greedy]")
    add("--record", metavar="FILE", type=expanded, help="write a .gif or .mp4, and open no window")
    add(
        "--speed",
        metavar="N",
        type=int,
        help="steps a second; a long race is otherwise cut to clips",
    )
    add("--greedy", action="store_true", help="take the best action, and do not explore")
    add("--trust", action="store_true", help="import the modules that a run names")
    add("--config", metavar="NAME_OR_FILE", help="the race's config [paper]")
    add("--out", metavar="DIR", type=expanded, help="keep the race's runs here")
    add_setting_flags(parser, without={"policy"})
    return parser


@command
def main(arguments: Sequence[str] | None) -> None:
    parsed = _parser().parse(arguments)
    settings = given_settings(parsed)
    race_only = [*settings.keys() - _WORLD_SETTINGS, *filter(vars(parsed).get, ("out", "config"))]
    if not parsed.race and race_only:
        raise UserError(f"--{race_only[0].replace('_', '-')} applies only to --race.")
    if parsed.race and parsed.greedy:
        raise UserError("--greedy applies to trained agents. To race it: --race thompson greedy")
    if not (parsed.race or parsed.names):
        raise UserError("Name what to watch: watch-agent thompson, watch-agent RUN, or --race.")
    if parsed.speed is not None and parsed.speed < 1:
        raise UserError(f"--speed must be at least 1, not {parsed.speed}.")
    from rl_dropout.display import require_display
    from rl_dropout.viewer import recording, shows, window

    if parsed.record:
        recording.check_target(parsed.record)
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # For environments that start pygame.
    else:
        require_display(window.NO_DISPLAY)
    if not parsed.race:
        settings = ({"steps": RECORDED_STEPS} if parsed.record else {}) | settings
        with shows.trained_scene(parsed.names, settings, parsed.greedy, parsed.trust) as scene:
            _present(scene, parsed, bool)
        return
    policies = parsed.names or ["thompson", "epsilon-greedy"]
    with shows.race(policies, parsed.config, settings, parsed.out) as session:
        _present(shows.training_scene(session), parsed, lambda: session.stop_request.signal_number)
    for name, summary in zip(policies, session.summaries, strict=True):
        print(
            f"{name}: average reward {summary['average_reward']:.3f} at step {summary['steps']:,}"
        )
    if parsed.out:
        out = shlex.quote(str(parsed.out))
        print(f"Next:\n  tensorboard --logdir {out}\n  compare-agents {out}")


def _present(scene: "Scene", parsed: argparse.Namespace, should_stop: Callable[[], object]) -> None:
    from rl_dropout.viewer import recording, window

    if not parsed.record:
        speed = parsed.speed or (240 if parsed.race else scene.natural_speed)
        window.show(scene, speed, lingers="steps" not in parsed, should_stop=should_stop)
        return
    stride = max(1, round((parsed.speed or scene.natural_speed) / recording.FRAMES_PER_SECOND))
    total = scene.total_steps if parsed.race and not parsed.speed else None
    frames = recording.record(scene, parsed.record, recording.filmed_steps(stride, total))
    print(f"Recorded {frames:,} frames to {parsed.record}.")
