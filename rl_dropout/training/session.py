"""Runs in progress: stepped, and saved however they end."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from rl_dropout.agent.contender import make_learner
from rl_dropout.agent.controller import WAITING
from rl_dropout.agent.predictor import Predictor
from rl_dropout.config.tree import CODE_SETTINGS
from rl_dropout.config.user_code import is_object
from rl_dropout.errors import Diverged, UserError, WriteFailed
from rl_dropout.files import quoted, unless_held
from rl_dropout.learning.types import Transition
from rl_dropout.storage.run_folder import Failure
from rl_dropout.training.interrupts import Interrupted, StopRequest
from rl_dropout.training.lent_env import LentEnv, TrainingIsOver
from rl_dropout.training.listeners.world_state import WorldState
from rl_dropout.training.loop import play
from rl_dropout.training.run import Run
from rl_dropout.training.worlds import World

FLUSH_SECONDS = 2.0


class Session:
    """Iterate over this to train, a step at a time. `start_or_resume` makes one."""

    def __init__(
        self,
        world: World,
        runs: list[Run],
        stop_request: StopRequest,
        seconds: float = 0.0,
    ) -> None:
        self.world, self.runs, self.stop_request = world, runs, stop_request
        self.lead = runs[0]  # In a race, the one whose settings say when to stop.
        self.seconds = seconds  # Spent on steps: no start-up, evaluation or waiting for a viewer.
        self.summaries: list[dict[str, Any]] = []
        self.saves, self.draws_figures = 0, True
        # A shared world is not saved: no agent could go on without the others.
        can_resume = len(runs) == 1 and not self.lead.config.has_own_learner
        self.world_state = WorldState(world, self.lead.agent) if can_resume else None

    def __iter__(self) -> Iterator[list[Transition]]:
        lead, evaluator, clock = self.lead, self.lead.evaluator, time.perf_counter
        for run in self.runs:
            run.evaluator.record()  # In case this very evaluation is what stopped the run.
        agent = lead.agent
        # If the environment failed on an action, the resumed run takes that action again.
        again = [agent.commit_to(agent.position.action)] if agent.position.phase == WAITING else []
        steps = play(self.world, [run.agent for run in self.runs], again)
        listeners = [(0, self.world_state.record)] if self.world_state else []
        for index, run in enumerate(self.runs):
            listeners += [(index, listener) for listener in run.listeners]
        period = lead.config.monitoring.checkpoint_seconds
        flush_at, save_at = clock() + FLUSH_SECONDS, clock() + period
        while not (lead.is_finished or self.stop_request.signal_number):
            started = clock() - evaluator.seconds
            transitions = next(steps)
            for index, listener in listeners:
                listener(transitions[index])
            now = clock()
            self.seconds += now - evaluator.seconds - started
            if now > save_at:
                with unless_held():
                    self.save()
                save_at = clock() + period
            elif now > flush_at:
                for run in self.runs:
                    run.flush(to_disk=False)
                flush_at = now + FLUSH_SECONDS
            yield transitions

    def lend(self, should_stop: Callable[[], bool]) -> None:
        """To any learner of another library, which owns its loop. Then iterate, as for any run.

        `should_stop` is asked before each of its steps.
        """
        run, clock = self.lead, time.perf_counter
        if not (contender := run.agent.contender):
            return
        started = flushed = clock()

        def record(transition: Transition) -> None:
            nonlocal flushed
            for listener in run.listeners:
                listener(transition)
            self.seconds = (now := clock()) - started
            if now > flushed + FLUSH_SECONDS:
                run.flush(to_disk=False)
                flushed = now

        def is_over() -> bool:
            return run.is_finished or bool(self.stop_request.signal_number) or should_stop()

        env = LentEnv(self.world, run.agent, contender, is_over, record, run.cut_episode)
        learner = make_learner(run.config, env, run.agent.env_seed)
        started = clock()
        with contextlib.suppress(TrainingIsOver):
            learner.learn(run.config.steps)
            if not run.is_finished:
                run.caution(
                    f"It stopped learning at step {run.tracker.step:,}, and then only played."
                )
        self.seconds, contender.predictor = clock() - started, Predictor(learner)
        run.keep_learner(learner)
        if contender.overruled:
            run.caution("It chose actions that a mask forbade. Random legal ones were taken.")

    def save(self) -> None:
        self._write_checkpoints()
        self.saves += 1

    def _write_checkpoints(self) -> None:
        world = self.world_state.state_dict() if self.world_state else None
        for run in self.runs:
            run.save(world=world, seconds=self.seconds)

    @contextlib.contextmanager
    def guarded(self) -> Iterator["Session"]:
        """Save at the start and at the end, whatever ends it, and summarise."""
        self._write_checkpoints()
        try:
            yield self
            self.save()
        except (Exception, SystemExit) as error:
            self._rescue(error)
            raise
        is_race = len(self.runs) > 1
        self.summaries = [
            run.summarise(self.seconds, is_race, self.draws_figures) for run in self.runs
        ]
        if self.stop_request.signal_number:
            raise Interrupted(self.saved_notice(), self.stop_request.signal_number)

    def _rescue(self, error: BaseException) -> None:
        """Save, unless the error left a state that is not worth more than the last checkpoint."""
        if isinstance(error, Diverged):
            for run in self.runs:
                with contextlib.suppress(WriteFailed):
                    run.folder.write_failure(Failure("diverged", str(error)))
            return
        if self.lead.config.has_own_learner:
            return
        is_whole = all(run.agent.steps == run.tracker.step for run in self.runs)
        if is_whole and not isinstance(error, WriteFailed):
            with contextlib.suppress(UserError):
                self.save()
                error.add_note(self.saved_notice())
                return
        error.add_note(f"The last checkpoint is intact. {self._resume_advice()}")

    def saved_notice(self) -> str:
        if self.lead.config.has_own_learner:
            return "Stopped. A run of another library's learner can only start again."
        return f"Saved at step {self.lead.tracker.step:,}. {self._resume_advice()}"

    def _resume_advice(self) -> str:
        folder, settings = str(self.lead.folder.path), self.lead.config.flat()
        if len(self.runs) > 1:
            return "A race in one arena cannot be resumed."
        if not any(is_object(settings[name]) for name in CODE_SETTINGS):
            return f"Continue with: train-agent --resume {quoted(folder)}"
        return f"Continue with rl_dropout.train(resume={folder!r}, ...) and your objects."
