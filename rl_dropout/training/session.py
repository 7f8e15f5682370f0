"""Runs in progress: started or resumed, stepped, and saved however they end."""

import contextlib
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from rl_dropout.agents.agent import Stream
from rl_dropout.agents.replay import Transition
from rl_dropout.config.precedence import ConfigFile
from rl_dropout.config.tree import PLACEMENT, Config, differences
from rl_dropout.config.trust import CODE_SETTINGS, origin, refuse_imports
from rl_dropout.config.user_code import name_of, without_digests
from rl_dropout.errors import UserError
from rl_dropout.storage import checkpoint, folder
from rl_dropout.training.assembly import warm_up
from rl_dropout.training.environments import make_env
from rl_dropout.training.interrupts import Interrupted, deferred_signals
from rl_dropout.training.loop import play
from rl_dropout.training.run import Diverged, Run, WriteFailed
from rl_dropout.training.worlds import GymWorld, SharedWorld

FLUSH_SECONDS = 2.0


class Training:
    """Iterate over this to train, a step at a time. Make one with `start` or `resume`."""

    def __init__(
        self, configs: Sequence[Config], closing: contextlib.ExitStack, rendered: bool
    ) -> None:
        first = configs[0]
        closing.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(first.threads)
        env, seed = make_env(first, rendered), Stream.WORLD.key(first.seed)
        closing.callback(env.close)
        self.world: GymWorld | SharedWorld
        if len(configs) == 1:
            self.world = GymWorld(env, first.model, seed)
            senses = [self.world.senses]
        else:
            self.world = SharedWorld(env, [config.model for config in configs], seed)
            senses = self.world.senses
        self.runs = [Run(*pair, env) for pair in zip(configs, senses, strict=True)]
        self.summaries: list[dict[str, Any]] = []
        self.saves = 0

    def __iter__(self) -> Iterator[list[Transition]]:
        runs, lead, clock = self.runs, self.runs[0], time.perf_counter
        for run in runs:
            run.evaluate_if_due()  # In case this very evaluation is what stopped the run.
        steps = play(self.world, [run.agent for run in runs])
        period = lead.config.monitoring.checkpoint_seconds
        flush_at, save_at = clock() + FLUSH_SECONDS, clock() + period
        while not (lead.is_finished or self.stop_request.signal_number):
            started = clock() - lead.evaluation_seconds
            transitions = next(steps)
            for seat, run in enumerate(runs):
                run.record(transitions[seat])
            now = clock()
            lead.seconds += now - lead.evaluation_seconds - started
            if now > save_at:
                self.save()
                save_at = clock() + period
            elif now > flush_at:
                for run in runs:
                    run.flush()
                flush_at = now + FLUSH_SECONDS
            yield transitions

    def save(self) -> None:
        for run in self.runs:
            run.flush(to_disk=True)
            run.seconds = self.runs[0].seconds
            self._write_checkpoint(run)
        self.saves += 1

    def _write_checkpoint(self, run: Run) -> None:
        run.save(world=self.world.state_dict(), origin=origin(run.config, run.folder))

    @property
    def resume_advice(self) -> str:
        run = self.runs[0]
        if len(self.runs) > 1:
            return "A race cannot be resumed."
        if all(isinstance(run.config.flat()[name], str) for name in CODE_SETTINGS):
            return f"Continue with: train-agent --resume {shlex.quote(str(run.folder))}"
        return f"Continue with rl_dropout.train(resume={str(run.folder)!r}, ...) and your objects."

    @contextlib.contextmanager
    def running(self, closing: contextlib.ExitStack) -> Iterator["Training"]:
        for run in self.runs:
            warm_up(run.config, run.agent, run.senses.problem)
        with deferred_signals() as self.stop_request:
            for run in self.runs:
                # First, so that a folder with any of a run's files can always be resumed.
                self._write_checkpoint(run)
                run.open(closing)
            try:
                yield self
                self.save()
            except (Exception, SystemExit) as error:
                self._rescue(error)
                raise
            self.summaries = [run.summarise(is_race=len(self.runs) > 1) for run in self.runs]
        if self.stop_request.signal_number:
            message = f"Saved at step {self.runs[0].tracker.step:,}. {self.resume_advice}"
            raise Interrupted(message, self.stop_request.signal_number)

    def _rescue(self, error: BaseException) -> None:
        """Save, unless the error left a state that is not worth more than the last checkpoint."""
        if isinstance(error, Diverged):
            for run in self.runs:
                with contextlib.suppress(OSError):
                    folder.write_failure(run.folder, "diverged", str(error))
            return
        is_whole = all(run.agent.step == run.tracker.step for run in self.runs)
        if is_whole and not isinstance(error, WriteFailed):
            with contextlib.suppress(UserError):
                self.save()
                error.add_note(f"Saved at step {self.runs[0].tracker.step:,}. {self.resume_advice}")
                return
        error.add_note(f"The last checkpoint is intact. {self.resume_advice}")


@contextlib.contextmanager
def start(
    configs: Sequence[Config], folders: Sequence[Path | None], rendered: bool = False
) -> Iterator[Training]:
    """New runs; several share one world. A folder of None is a new one under `runs/`."""
    with contextlib.ExitStack() as closing:
        training = Training(configs, closing, rendered)
        for chosen in filter(None, folders):
            folder.require_no_run(chosen)
        for run, out in zip(training.runs, folders, strict=True):
            run.folder = out or folder.new_folder(_default_name(run.config))
            closing.enter_context(folder.locked(run.folder))
            folder.require_no_run(run.folder)  # Again, now that no one else can be starting one.
        yield closing.enter_context(training.running(closing))


@contextlib.contextmanager
def resume(
    out: Path,
    settings: dict[str, Any],
    file: ConfigFile | None = None,
    trust: bool = False,
    rendered: bool = False,
) -> Iterator[Training]:
    """Continue a run. `settings` may extend it or move it, and must otherwise agree with it."""
    path = out / folder.CHECKPOINT
    if not path.is_file():
        raise UserError(
            f"There is no run to resume at {out}: give a folder with a {folder.CHECKPOINT}."
        )
    with contextlib.ExitStack() as closing:
        closing.enter_context(folder.locked(out))
        saved = checkpoint.read(path)
        with checkpoint.interpreting(path):
            state, before = saved["training"], Config().replace(**saved["config"])
            if state["world"] is None:
                raise UserError(f"{out} is one side of a race, and cannot be resumed alone.")
            if file:
                kwargs = file.settings.get("env_kwargs", {}) | settings.get("env_kwargs", {})
                settings = file.settings | file.arm_settings(before.policy) | settings
                settings |= {"env_kwargs": before.env_kwargs | kwargs} if kwargs else {}
            config = _continued(before, settings, saved["step"])
            if not trust and state["origin"] != origin(before, out):
                refuse_imports(config, asked=settings)
        training = Training([config], closing, rendered)
        [run], world = training.runs, training.world
        assert isinstance(world, GymWorld)
        run.folder = out
        with checkpoint.interpreting(path):
            run.load(state)
        world.load_state_dict(state["world"])  # An error here is the environment's own.
        if world.needs_reset:
            run.tracker.abandon_episode()
        del saved, state  # They hold a second copy of the replay.
        yield closing.enter_context(training.running(closing))


def _continued(before: Config, settings: Mapping[str, Any], step: int) -> Config:
    config = before.replace(**settings)
    for name, (saved, given) in differences(before, config).items():
        # An object that is passed again may have been mended, so only its name must agree.
        agrees = without_digests(saved) == without_digests(given)
        if not agrees and name not in PLACEMENT | {"steps", "max_episodes"}:
            raise UserError(
                f"This run has {name} = {saved!r}, so it cannot be resumed with {given!r}. "
                "Leave that setting out, or start a new run."
            )
    if config.steps < step:
        raise UserError(f"This run is at step {step:,}, so steps cannot be {config.steps:,}.")
    return config


def _default_name(config: Config) -> str:
    env = name_of(config.env).rpartition(":")[2].rpartition("/")[2]
    return f"{name_of(config.policy).rpartition(':')[2]}-{env}-seed{config.seed}"
