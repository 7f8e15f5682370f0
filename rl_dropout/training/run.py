"""One agent's run: it listens to the loop, and keeps the run's folder."""

import contextlib
import json
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium

from rl_dropout.agents.agent import Stream
from rl_dropout.agents.replay import Array, Transition
from rl_dropout.config.tree import Config
from rl_dropout.config.user_code import name_of
from rl_dropout.envs.deep_sea import DeepSeaEnv
from rl_dropout.envs.forage.env import ForageEnv
from rl_dropout.errors import UserError
from rl_dropout.files import write_text
from rl_dropout.kernels.bits import derive
from rl_dropout.storage import checkpoint, figures, folder
from rl_dropout.storage.logs import LOG_EVERY, Logs
from rl_dropout.training.assembly import make_agent, q_model_kind
from rl_dropout.training.environments import make_env
from rl_dropout.training.evaluation import Score, evaluate
from rl_dropout.training.observations import Senses
from rl_dropout.training.tracker import Tracker
from rl_dropout.training.worlds import has_time_limit

SPREAD_SAMPLES = 16


class Diverged(UserError):
    """The loss or the weights are no longer finite."""


class WriteFailed(UserError):
    """The run's files could not be written, as on a full disk."""


class Run:
    folder: Path  # From `open` on.

    def __init__(self, config: Config, senses: Senses, env: gymnasium.Env[Any, Any]) -> None:
        self.config, self.senses = config, senses
        self.agent, self.tracker = make_agent(config, senses.problem), Tracker()
        self.seconds = 0.0  # Spent on steps: no start-up, evaluation or waiting for a viewer.
        self.evaluation_seconds = 0.0
        self._training_env, self._is_forage = env, isinstance(env.unwrapped, ForageEnv)
        self._evaluation_env: gymnasium.Env[Any, Any] | None = None
        self._evaluations: list[tuple[int, float, float]] = []  # The step, then a Score.
        self._logged_updates = 0
        self._episode_limit = config.max_episodes or math.inf
        if config.until_solved:
            if not isinstance(env.unwrapped, DeepSeaEnv):
                raise UserError("until_solved works on Deep Sea only. Pass --no-until-solved.")
            self._episode_limit = config.max_episodes or (5000 if env.unwrapped.size > 20 else 2000)

    @property
    def is_finished(self) -> bool:
        tracker = self.tracker
        return (
            tracker.step >= self.config.steps
            or tracker.episodes >= self._episode_limit
            or (self.config.until_solved and tracker.episodes_to_solve is not None)
        )

    @property
    def share_done(self) -> float:
        steps, episodes = self.tracker.step, self.tracker.episodes
        return max(steps / self.config.steps, episodes / self._episode_limit, self.is_finished)

    @property
    def curve(self) -> str:
        """The figure that leads: the return where there are episodes, else the reward per step."""
        is_episodic = self.tracker.episodes or has_time_limit(self._training_env)
        return "episode_return" if is_episodic else "average_reward"

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise WriteFailed(f"Cannot write to {self.folder}: {error.strerror}.") from error

    def open(self, closing: contextlib.ExitStack) -> None:
        """Start the logs, or cut them back to the present step."""
        headers = {
            folder.METRICS: list(self._row(None, None)),
            folder.EPISODES: ["step", "return", "length"],
            folder.EVALUATIONS: ["step", *(f"greedy_{name}" for name in Score._fields)],
        }
        with self.writing():
            write_text(self.folder / folder.CONFIG, self.config.toml())
            for outdated in (folder.SUMMARY, folder.ERROR):
                (self.folder / outdated).unlink(missing_ok=True)
            hidden = "greedy_episode_return" * (self._is_forage and self.curve == "average_reward")
            self._logs = Logs(self.folder, headers, self.tracker.step, self.config.steps, hidden)
            closing.callback(self._logs.close)
            self._logs.board.text("config", self.config.toml())
        self._closing = closing

    def record(self, transition: Transition) -> None:
        episode = self.tracker.record(transition)
        step = self.tracker.step
        if episode:
            with self.writing():
                self._logs.write(folder.EPISODES, {"step": step} | episode)
        if step % LOG_EVERY == 0:
            row = self._row(self._take_loss(), self._spread(transition.next_observation))
            with self.writing():
                self._logs.write(folder.METRICS, row)
        if (period := self.config.monitoring.evaluate_every) and step % period == 0:
            self.evaluate_if_due()

    def _row(self, loss: float | None, spread: float | None) -> dict[str, float | None]:
        tracker = self.tracker
        row = {
            "step": tracker.step,
            "average_reward": tracker.average_reward,
            "episode_return": tracker.episode_return,
            "total_reward": tracker.total_reward,
            "loss": loss,
        }
        if self.agent.learner.model.is_stochastic:
            row["q_spread"] = spread
        if self._is_forage:
            row |= {"red_eaten": tracker.red_eaten, "yellow_eaten": tracker.yellow_eaten}
        return row | self.agent.policy.schedule(tracker.step)

    def _take_loss(self) -> float | None:
        learner = self.agent.learner
        total, updates = learner.take_loss(), learner.updates - self._logged_updates
        self._logged_updates = learner.updates
        if not math.isfinite(total):
            raise self._diverged(f"The loss became {'NaN' if math.isnan(total) else 'infinite'}")
        return total / updates if updates else None

    def _diverged(self, what: str) -> Diverged:
        return Diverged(
            f"{what} by step {self.tracker.step:,}. Try a lower --learning-rate (it is "
            f"{self.config.learning.learning_rate:g}), --loss huber or --max-grad-norm 10."
        )

    def _spread(self, observation: Array) -> float | None:
        """The deviation of sampled Q-values, averaged over the actions."""
        if not self.agent.learner.model.is_stochastic:
            return None
        draw = derive(Stream.MONITORING.key(self.config.seed), self.tracker.step)
        samples = self.agent.learner.values(observation, draw, SPREAD_SAMPLES)
        return float(samples.std(axis=0, dtype=float).mean())

    def _evaluate(self, stream: Stream) -> Score:
        started = time.perf_counter()
        if self._evaluation_env is None:
            env = make_env(self.config)
            if env.unwrapped is self._training_env.unwrapped:
                raise UserError("The env function must make a new environment on every call.")
            self._evaluation_env = self._closing.enter_context(env)
        seed = derive(stream.key(self.config.seed), self.tracker.step)
        score = evaluate(self._evaluation_env, self.config, self.agent.learner, seed)
        self.evaluation_seconds += time.perf_counter() - started
        return score

    def evaluate_if_due(self) -> None:
        step, monitoring = self.tracker.step, self.config.monitoring
        last = self._evaluations[-1][0] if self._evaluations else 0
        period = monitoring.evaluate_every
        if not (period and monitoring.evaluation_steps) or step % period or step == last:
            return
        score = self._evaluate(Stream.EVALUATION)
        self._evaluations.append((step, *score))
        with self.writing():
            greedy = {f"greedy_{name}": value for name, value in score._asdict().items()}
            self._logs.write(folder.EVALUATIONS, {"step": step} | greedy)
            if self._best()[0] == step:
                checkpoint.write(self.folder / folder.BEST, self._weights())

    def _best(self) -> tuple[int, float]:
        """The step and score of the best periodic evaluation; of equals, the latest."""
        column = 1 + Score._fields.index(self.curve)
        score, step = max((row[column], row[0]) for row in self._evaluations)
        return step, score

    def _weights(self) -> dict[str, Any]:
        """All that a trained agent needs to act."""
        weights = self.agent.learner.state_dict()["weights"]
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise self._diverged("The weights became NaN or infinite")
        return {
            "config": self.config.tables(),
            "spaces": self.senses.description,
            "q_model": q_model_kind(self.config, self.agent.policy),
            "step": self.tracker.step,
            "policy": self.agent.policy.state_dict(),
            "weights": weights,
        }

    def save(self, **surroundings: Any) -> None:
        training = {
            "agent": self.agent.state_dict(),
            "tracker": self.tracker.state_dict(),
            "evaluations": self._evaluations,
            "logged_updates": self._logged_updates,
            "seconds": self.seconds,
        }
        content = self._weights() | {"training": training | surroundings}
        with self.writing():
            checkpoint.write(self.folder / folder.CHECKPOINT, content)

    def load(self, training: dict[str, Any]) -> None:
        self.agent.load_state_dict(training["agent"])
        self.tracker.load_state_dict(training["tracker"])
        self._evaluations, self.seconds = training["evaluations"], training["seconds"]
        self._logged_updates = training["logged_updates"]

    def flush(self, to_disk: bool = False) -> None:
        with self.writing():
            self._logs.flush(to_disk)

    def summarise(self, is_race: bool) -> dict[str, Any]:
        """Write and return the summary. A finished run's greedy policy is scored on fresh seeds."""
        config, tracker, learner = self.config, self.tracker, self.agent.learner
        summary: dict[str, Any] = {"policy": name_of(config.policy), "env": name_of(config.env)}
        if self.curve == "episode_return":
            summary |= {"episode_return": tracker.episode_return, "episodes": tracker.episodes}
        summary["average_reward"] = tracker.average_reward
        if isinstance(self._training_env.unwrapped, DeepSeaEnv):
            summary["episodes_to_solve"] = tracker.episodes_to_solve
        if self.is_finished and config.monitoring.evaluation_steps:
            score = self._evaluate(Stream.FINAL_EVALUATION)
            # Another run may end episodes where this one never did, and be compared by return.
            for name in dict.fromkeys([self.curve, *(() if self._is_forage else Score._fields)]):
                summary[f"greedy_{name}"] = getattr(score, name)
        if self._evaluations:
            summary["best_step"], summary[f"best_{self.curve}"] = self._best()
        summary |= {
            "steps": tracker.step,
            "finished": self.is_finished,
            "seconds": self.seconds,
            "steps_per_second": tracker.step / self.seconds if self.seconds else 0.0,
            "backend": learner.backend,
            "device": learner.device.type,
            "race": is_race,
        }
        title = f"{summary['policy']} on {summary['env']}, seed {config.seed}"
        with self.writing():
            figures.draw_run(self.folder, title, self.curve, summary, config.exploration.burn_in)
            self._logs.board.image("reward", tracker.step, self.folder / folder.FIGURE)
            write_text(self.folder / folder.SUMMARY, json.dumps(summary, indent=2) + "\n")
        return summary
