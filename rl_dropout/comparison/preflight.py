"""Building each of a study's agents once, so that a mistake is found before any run starts."""

import contextlib
import dataclasses
from dataclasses import dataclass
from typing import Any

import cloudpickle

from rl_dropout.agent.building import with_saved_agent
from rl_dropout.agent.contender import make_learner
from rl_dropout.comparison.metrics import tracked_key
from rl_dropout.comparison.plan import PlannedArm
from rl_dropout.comparison.settings import Study
from rl_dropout.comparison.workers.callers_code import CallersCode, callers_code
from rl_dropout.config.digests import Code, DigestsBeforeUse, with_environment
from rl_dropout.config.tree import Config
from rl_dropout.envs.task import Task
from rl_dropout.envs.tasks import no_puzzle
from rl_dropout.errors import UserError
from rl_dropout.training.environments import keeps_statistics
from rl_dropout.training.evaluation import second_env
from rl_dropout.training.loop import start_episode
from rl_dropout.training.run import wants_gpu
from rl_dropout.training.setup import world_and_agents
from rl_dropout.training.wrapper_state import require_no_own_statistics

_CHECKING = DigestsBeforeUse()


@dataclass(frozen=True)
class RunPlan:
    """A config that has been tried, with all that a worker needs to know of it."""

    config: Config
    code: Code
    sent: CallersCode | None
    wants_gpu: bool = False
    replay_bytes: float = 0  # At its end.
    resumes_exactly: bool = True
    reference: float | None = None  # The task's own good score.
    time_limit: int = 0  # The most that an episode can outlast an evaluation by. 0 is unknown.
    tuned: frozenset[str] = frozenset()  # The settings in which its sweep's candidates differ.
    is_reported: bool = True
    facts: tuple[str, ...] = ()  # A table's inputs and a grid of actions, in words.

    def with_settings(self, **settings: Any) -> "RunPlan":
        return dataclasses.replace(self, config=self.config.replace(**settings))

    def unreported(self, **settings: int) -> "RunPlan":
        return dataclasses.replace(self.with_settings(**settings), is_reported=False)


class Preflight:
    def __init__(self, study: Study, is_local: bool) -> None:
        self._study, self._is_local = study, is_local
        self._done: dict[tuple[str, int, str], RunPlan] = {}
        self._last_sent: CallersCode | None = None

    def check(self, arm: PlannedArm) -> list[RunPlan]:
        """One for each of the arm's configs. An environment can be slow to make, so only once."""
        keys = [(arm.name, index, config.toml()) for index, config in enumerate(arm.configs)]
        for key, config in zip(keys, arm.configs, strict=True):
            if key not in self._done:
                try:
                    self._done[key] = self.plan_of(config)
                except UserError as error:
                    raise UserError(f"In the arm {arm.name!r}: {error}") from error
        return [self._done[key] for key in keys]

    def plan_of(self, config: Config) -> RunPlan:
        config = with_saved_agent(config)
        try:
            cloudpickle.dumps(config)
        except Exception as error:
            raise UserError(f"It cannot be sent to a worker: {error}.") from error
        with _CHECKING.of(config) as code:
            try:
                plan, env_id = self._tried(config, code)
            except UserError:
                raise
            except Exception:  # A fault in the user's code. Its runs will be reported as failed.
                plan, env_id = RunPlan(config, code, None), str(config.env).rpartition(":")[2]
        sent = callers_code(plan.code, env_id)
        if sent != self._last_sent:  # A sweep's candidates share one copy of any large data.
            self._last_sent = sent
        return dataclasses.replace(plan, sent=self._last_sent)

    def _tried(self, config: Config, code: Code) -> tuple[RunPlan, str]:
        """Returns the id of the environment too, if it has one."""
        with contextlib.ExitStack() as closing:
            # On the CPU, so that this process holds nothing of a GPU.
            world, [agent] = world_and_agents([config.replace(device="cpu")], closing)
            _require_fit(self._study, config, world.task)
            if config.monitoring.evaluation_steps:
                second_env(config, world.env).close()
            require_no_own_statistics(config, world.env)
            start_episode(world, [agent])
            if config.is_fixed:
                agent.choose()
            if config.has_own_learner:
                make_learner(config, world.env, agent.env_seed)
            statistics = agent.statistics
            if self._is_local and statistics.backend == "compiled":
                agent.warm_up()  # Compile once here, and not in every worker.
            filled = min(1.0, config.steps / config.learning.replay_size)
            code = with_environment(code, config, world.task)
            code.digests |= agent.warm_start()
            facts = world.task.facts
            plan = RunPlan(
                config,
                code,
                sent=None,
                wants_gpu=wants_gpu(config, agent),
                replay_bytes=filled * statistics.replay_bytes,
                resumes_exactly=not keeps_statistics(world.env),
                reference=world.task.reference_score,
                time_limit=world.task.time_limit or int(world.task.is_endless),
                facts=(*(facts.get(n, "") for n in ("inputs", "split", "limits")), agent.grid),
            )
            return plan, getattr(world.env.unwrapped.spec, "id", "")


def _require_fit(study: Study, config: Config, task: Task) -> None:
    if study.sizes and not task.puzzle:
        raise UserError(f"{no_puzzle('--sizes')} Give each size an arm or a study of its own.")
    if study.metric == "episodes_to_solve" and not task.puzzle:
        raise UserError(f"{no_puzzle('The metric episodes_to_solve')} Choose another.")
    is_evaluated = study.metric in ("greedy", "success") or tracked_key(study.metric)
    if is_evaluated and not config.monitoring.evaluation_steps:
        raise UserError(f"The metric {study.metric} needs evaluation_steps above 0.")
