"""The listener that evaluates the greedy policy now and then, and keeps its best weights."""

import math
import time
from contextlib import ExitStack
from typing import Any

from rl_dropout.agent.agent import Agent
from rl_dropout.files import unless_held
from rl_dropout.kernels.bits import derive
from rl_dropout.learning.types import Stream, Transition
from rl_dropout.storage.logs import Logs
from rl_dropout.storage.rows import RowScores
from rl_dropout.storage.run_folder import RunFolder
from rl_dropout.training.evaluation import GreedyEvaluation, Score
from rl_dropout.training.listeners.tracker import Tracker


class Evaluator:
    def __init__(
        self, agent: Agent, tracker: Tracker, logs: Logs, folder: RunFolder, closing: ExitStack
    ) -> None:
        self._agent, self._tracker, self._logs, self._folder = agent, tracker, logs, folder
        self._config, self._evaluation = agent.config, GreedyEvaluation(agent, tracker, closing)
        monitoring = agent.config.monitoring
        can_improve = monitoring.evaluation_steps and agent.config.is_dqn
        self._period = monitoring.evaluate_every if can_improve else 0
        self._scores: dict[int, Score] = {}  # By step.
        self._best: tuple[int, Score] | None = None  # Always that of best.pt.
        self.seconds, self.has_drifted = 0.0, False
        self.final_rows: RowScores | None = None

    def record(self, transition: Transition | None = None) -> None:
        step = self._tracker.step
        if not self._period or step % self._period or not step or step in self._scores:
            return
        score = self._scores[step] = self._timed(Stream.EVALUATION, self._period)
        self._logs.write_evaluation({"step": step} | self._columns(score))
        curve = self._tracker.curve
        if not self._best or score.rank(curve) >= self._best[1].rank(curve):
            # An agent of a table goes on learning as it serves, and without its rows would forget.
            agent = self._agent
            state = agent.whole_state() if agent.encoder.schema else agent.acting_state()
            with unless_held():
                self._folder.write_best(state | {"score": tuple(score)})
                self._best = step, score

    def _timed(self, stream: Stream, after_steps: int) -> Score:
        started = time.perf_counter()
        length = self._config.monitoring.length_after(after_steps)
        score = self._evaluation.score(
            self._seed(stream), length, stream is Stream.FINAL_EVALUATION
        )
        self.seconds += time.perf_counter() - started
        return score

    def _seed(self, stream: Stream) -> int:
        return derive(stream.key(self._config.seed), self._tracker.step)

    def _columns(self, score: Score) -> dict[str, float | None]:
        # Another run may end episodes where this one never did, and be compared by return.
        tracker = self._tracker
        return score.columns(tracker.curve == "episode_return" or not tracker.task.is_endless)

    def summary(self, final: Agent, is_finished: bool, is_race: bool) -> dict[str, Any]:
        """A finished run's greedy policy is scored on fresh seeds. Call this after saving."""
        summary: dict[str, Any] = {}
        if is_finished and self._config.monitoring.evaluation_steps:
            self._evaluation.start_afresh(final)
            self.has_drifted = not is_race and self._evaluation.has_drifted(self._config.seed)
            summary |= self._columns(self._timed(Stream.FINAL_EVALUATION, self._tracker.step))
            self.final_rows = self._evaluation.row_scores
            if self.final_rows and math.isinf(self.final_rows.doubt):
                summary = {}
            summary["final_actions"] = self._evaluation.action_shares
            summary["evaluation_env_seed"] = self._seed(Stream.FINAL_EVALUATION) % 2**31
        if self._best:
            step, score = self._best
            curve = self._tracker.curve
            summary |= {"best_step": step, f"best_{curve}": getattr(score, curve)}
        return summary

    def state_dict(self) -> dict[str, Any]:
        return {"evaluations": [(step, *score) for step, score in self._scores.items()]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._scores = {step: Score(*score) for step, *score in state["evaluations"]}
        best = self._folder.read_best()  # After a crash it can be newer than the checkpoint.
        if "score" in best:
            self._best = best["step"], Score(*best["score"])
        elif best.get("step") in self._scores:
            self._best = best["step"], self._scores[best["step"]]
