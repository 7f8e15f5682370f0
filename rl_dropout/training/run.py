"""A run: one agent in training, with the listeners that follow it and the folder that keeps it."""

import contextlib
import logging
import math
from typing import Any

from torch import cuda

from rl_dropout.agent.agent import Agent
from rl_dropout.agent.fixed import SavedAgent
from rl_dropout.agent.predictor import Predictor
from rl_dropout.config.tree import CODE_SETTINGS, Config
from rl_dropout.config.user_code import name_of
from rl_dropout.config.user_modules import imported_modules, source_digests
from rl_dropout.learning.types import Transition
from rl_dropout.storage.figures import draw_run
from rl_dropout.storage.logs import MOST_ACTIONS, Logs
from rl_dropout.storage.rows import GREEDY, TRAINING, write_rows
from rl_dropout.storage.run_folder import LEARNER, Provenance, RunFolder
from rl_dropout.tables.learned_rows import Overlap
from rl_dropout.training.environments import wrapper_cautions
from rl_dropout.training.evaluation import action_names
from rl_dropout.training.listeners.coverage import Coverage
from rl_dropout.training.listeners.evaluator import Evaluator
from rl_dropout.training.listeners.recorder import Recorder
from rl_dropout.training.listeners.tracker import Tracker

logger = logging.getLogger(__name__)


def wants_gpu(config: Config, agent: Agent) -> bool:
    if config.has_own_learner:
        return config.device == "cuda"
    may_choose = config.device == "auto" and config.backend != "compiled"
    return config.device == "cuda" or (may_choose and bool(agent.statistics.need_for_gpu))


class Run:
    def __init__(
        self,
        agent: Agent,
        tracker: Tracker,
        coverage: Coverage,
        folder: RunFolder,
        provenance: Provenance,
        files_read: dict[str, str],
        closing: contextlib.ExitStack,
    ) -> None:
        """Opens the folder's logs, cut back to the tracker's step, until `closing` closes them."""
        self.agent, self.tracker, self.coverage, self.folder = agent, tracker, coverage, folder
        self.config = config = agent.config
        self._provenance, self._files_read = provenance, files_read
        self._taught: Agent | None = None
        self._episode_limit = config.max_episodes or math.inf
        if config.until_solved and not config.max_episodes:
            self._episode_limit = tracker.task.episode_budget

        folder.begin(config, provenance)
        with folder.writing():
            actions = action_names(tracker.task, agent)
            self.logs = Logs(folder.path, tracker.step, config.steps, tracker.counters, actions)
            closing.callback(self.logs.close)
            self.logs.board.text("config", config.toml())
        self.recorder = Recorder(agent, tracker, coverage, self.logs)
        self.evaluator = Evaluator(agent, tracker, self.logs, folder, closing)
        self.listeners = (
            tracker.record,
            coverage.record,
            self.recorder.record,
            self.evaluator.record,
        )
        for text in wrapper_cautions(tracker.task.env, agent.encoder, is_resumed=tracker.step > 0):
            self.caution(text)
        is_unchecked = Overlap.POSSIBLE in map(tracker.task.overlap, (False, True))
        if is_unchecked or (tracker.task.rows and agent.statistics.is_a_rule):
            self.caution("Its score holds only if it was not fitted to the rows that judge it.")
        if agent.statistics.device == "cpu" and wants_gpu(config, agent) and cuda.is_available():
            self.caution("It ran on the CPU, as it could not use the GPU. That may be in use.")

    @property
    def is_finished(self) -> bool:
        tracker = self.tracker
        return (
            tracker.step >= self.config.steps
            or tracker.episodes >= self._episode_limit
            or (tracker.episodes_to_solve is not None and self.config.until_solved)
        )

    @property
    def share_done(self) -> float:
        if self.is_finished:
            return 1.0
        steps, episodes = self.tracker.step, self.tracker.episodes
        return max(steps / self.config.steps, episodes / self._episode_limit)

    def caution(self, text: str) -> None:
        """Tell the user now, and every comparison that this run is in later."""
        if text not in self._provenance.cautions:
            logger.warning("Caution: %s", text)
            self._provenance.cautions.append(text)
            self.folder.write_provenance(self._provenance)

    def cut_episode(self, last: Transition) -> None:
        """End the episode after this step, which has been recorded."""
        self.tracker.end_episode(last)
        self.recorder.record_episode()

    def keep_learner(self, learner: Any) -> None:
        try:
            if hasattr(learner, "save"):
                learner.save(str(self.folder.path / LEARNER))
        except Exception as error:  # Its scores stand.
            self.caution(f"Its learner could not be saved ({type(error).__name__}: {error}).")

    def flush(self, to_disk: bool) -> None:
        with self.folder.writing():
            self.logs.flush(to_disk)

    def save(self, **surroundings: Any) -> None:
        self.flush(to_disk=True)
        self._record_sources()
        if self.config.has_own_learner:  # Its state is its own, so a run starts again.
            return
        training = {
            "agent": self.agent.state_dict(),
            "tracker": self.tracker.state_dict(),
            "coverage": self.coverage.state_dict(),
            "recorder": self.recorder.state_dict(),
            "evaluator": self.evaluator.state_dict(),
            "origin": self.folder.origin(self.config),
        }
        if (final := self._final_agent()) is not self.agent:
            training |= {"agent": final.state_dict(), "replaying_agent": training["agent"]}
        self.folder.write_checkpoint(final.acting_state() | {"training": training | surroundings})

    def _final_agent(self) -> Agent:
        """A replay keeps few of a log's rows, so what is scored and served learns from them all."""
        agent = self.agent
        if self._taught is None and self.is_finished:
            log = self.tracker.task.whole_log() if self.config.is_dqn else None
            self._taught = agent.taught(log) if log else agent
        return self._taught or agent

    def _record_sources(self) -> None:
        """The user's code may import more of their modules, or open a file, at any time."""
        provenance, found = self._provenance, dict(self._files_read)
        if provenance.code.keys() & set(CODE_SETTINGS):
            found |= source_digests(sorted(imported_modules() - provenance.sources.keys()))
        if found.keys() - provenance.sources.keys():
            provenance.sources = found | provenance.sources
            self.folder.write_provenance(provenance)

    def _keep_rows(self) -> None:
        scores = {TRAINING: self.tracker.row_scores}
        if self.evaluator.final_rows:
            scores[GREEDY] = self.evaluator.final_rows
        with self.folder.writing():
            write_rows(self.folder.path, scores)
        for phase, each in scores.items():
            if math.isinf(each.doubt) and len(each.steps) and self.is_finished:
                what = "final policy" if phase == GREEDY else "reward while learning"
                why = "too few rows took the same actions. A log that explores more could"
                if self.tracker.task.overlap(is_held_out=phase == GREEDY) == Overlap.FOUND:
                    why = "the saved agent has learned from those rows, or cannot show otherwise"
                self.caution(f"The data cannot judge its {what}: {why}.")

    def summarise(self, seconds: float, is_race: bool, draws: bool) -> dict[str, Any]:
        """Write the summary and, if it `draws`, the figure. Returns the summary."""
        config, tracker, statistics = self.config, self.tracker, self.agent.statistics
        summary = {
            "policy": config.name,
            "env": name_of(config.env),
            **tracker.summary(),
            **self.evaluator.summary(self._final_agent(), self.is_finished, is_race),
            "steps": tracker.step,
            "finished": self.is_finished,
            "seconds": seconds,
            "steps_per_second": tracker.step / seconds if seconds else 0.0,
            "backend": statistics.backend,
            "device": statistics.device,
            "race": is_race,
            "env_seed": self.agent.env_seed,
        }
        if len(names := action_names(tracker.task, self.agent)) <= MOST_ACTIONS:
            summary["actions"] = "\n".join(names)
        if grid := self.agent.grid:
            summary["action_grid"] = grid
        if isinstance(config.fixed, SavedAgent | Predictor):
            summary["was_trained"] = True
        if config.has_explorer:
            summary["explorer_steps"] = statistics.explorer_steps
            summary["graph_steps"] = statistics.graph_steps
        if statistics.ignores_q and tracker.step > config.burn_in:
            summary["ignores_q"] = True
            self.caution(
                "Its policy never asked for a Q-value, so its greedy score and export are those of "
                "a network that was trained beside it. To judge a rule, give it as fixed."
            )
        if self.evaluator.has_drifted:
            self.caution(
                "Its environment has changed with use, as under a curriculum. The greedy policy "
                "was scored in a new copy, which is as the environment was at the start."
            )
        for text in tracker.cautions():
            self.caution(text)
        if tracker.task.rows:
            self._keep_rows()
        summary |= self.coverage.summary()
        title = f"{summary['policy']} on {summary['env']}, seed {config.seed}"
        with self.folder.writing():
            self.recorder.finish()
            if visits := self.coverage.visits():
                visits.write(self.folder.path)
            if draws:
                draw_run(self.folder, title, tracker.curve, summary, config.burn_in)
                self.logs.board.image("reward", tracker.step, self.folder.figure)
        self._record_sources()
        self.folder.write_summary(summary)
        return summary
